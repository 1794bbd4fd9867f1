#include <mockaccel_device.h>

__kernel void step(volatile int** data) {
  (*data)[1 + threadIdx.x] = 1;
  if (threadIdx.x == 70)
    while ((*data)[0] == 0) continue;  // @spins
  __syncthreads();
}

__kernel void finish(int** data) { (*data)[1 + threadIdx.x]++; }
