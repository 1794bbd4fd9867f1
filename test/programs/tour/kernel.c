#include <mockaccel_device.h>

#include "tour.h"

__constant__ int table[4] = {10, 20, 30, 40};
int in_global = 7;

static inline __attribute__((always_inline)) int inlined(int value) {
  int doubled = value * 2;
  USE(doubled);  // @inlined
  return doubled + table[value & 3];
}

__attribute__((noinline)) int leaf(int number) {
  int result = inlined(number + in_global);  // @leaf
  return result + 1;
}

__kernel void tour(const struct tour_params* p) {
  __shared__ int tile[THREADS];
#ifdef __AMDGPU__
  int* tile_pointer = (int*)tile;  // Clang gives the array itself no location there.
#endif
  int me = threadIdx.x;
  volatile int in_local[2] = {me + 1000, 5};
  tile[me] = me + 500;
  int first = leaf(me);          // @first
  int second = in_register(me);  // @second
  int third = leaf(second);      // @third
  tile[me] = first + third;      // @store
  __syncthreads();               // @barrier
  if (me % 2) {                  // @branch
    in_local[1] += tile[THREADS - 1 - me];
  } else {
    in_local[1] -= tile[THREADS - 1 - me];  // @even
  }
  p->out[blockIdx.x * THREADS + me] = in_local[1] * p->scale;  // @joined
}
