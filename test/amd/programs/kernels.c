#include <mockaccel_device.h>

__kernel void place(void* unused) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 6 + threadIdx.y;
  __syncthreads();  // @placed
}

__kernel void wild(int** data) { *(int*)(threadIdx.x == 9 ? 1ul << 60 : (unsigned long)*data) = 1; }

// The simulator has no such instruction.
__kernel void unknown(int** data) { __asm__ volatile("s_sleep 1"); }

__attribute__((noinline)) void poke(int* place, int value) {
  *place = value;  // @poke
}

__kernel void crash(int** data) {
  __shared__ int tile[64];
  int id = blockIdx.x * 64 + threadIdx.x;
  int* mine = (int*)&tile[threadIdx.x];
  *mine = 1000 + id;
  (*data)[1 + id] = 3 * id;
  poke(id == 70 ? (int*)0x40 : *data, 2 * id);  // @crash
}

__kernel void invert(float** data) {
  float zero = 0;
  (*data)[1] = __builtin_amdgcn_rcpf(zero);
  (*data)[2] = __builtin_amdgcn_rcpf(zero);  // @trapped
}

__kernel void peek(int** data) {
  int* place = threadIdx.x == 9 ? 0 : *data;
  (*data)[1] = *place;  // @peek
}

// The access is the last instruction of its line.
__kernel void late(int** data) {
  int* place = threadIdx.x == 9 ? (int*)0x40 : *data;
  __asm__ volatile("flat_store_dword %0, %1" : : "v"(place), "v"(1));  // @late
  __asm__ volatile("s_nop 0\ns_nop 0");
  __asm__ volatile("s_waitcnt vmcnt(0)");
}
