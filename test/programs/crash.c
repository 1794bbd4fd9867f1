// A kernel with values in every kind of memory when one lane faults.
#include <mockaccel_device.h>

static const int table[] = {10, 20, 30};
int launches = 7;

__attribute__((noinline)) void poke(int* place, int value) {
  *place = value;  // @poke
}

__kernel void crash(int** data) {
  __shared__ int tile[64];
  int id = blockIdx.x * 64 + threadIdx.x, deep[100];
  int* mine = (int*)&tile[threadIdx.x];
  *mine = 1000 + id;
  deep[99] = id;
  (*data)[1 + id] = 3 * id + table[launches % 3] - 20;
  __syncthreads();
  poke(id == 70 ? (int*)0x40 : *data, 2 * id);  // @crash
}
