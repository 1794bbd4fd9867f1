// For the mock accelerator, under a name that an editor takes for CUDA's.
#include <mockaccel_device.h>

__kernel void normalize(float** data) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  float offset = index - 12709;
  float height = (threadIdx.x % 8) * (threadIdx.x / 8) * 0.25f;
  float ratio = height * offset / offset;
  (*data)[index] = ratio;  // @store
}

__attribute__((noinline)) void wait_for(volatile float* flag) {
  while (*flag == 0) continue;  // @wait
}

__kernel void hang(float** data) {
  if (blockIdx.x == 2 && threadIdx.x < 40) wait_for(*data);
  __syncthreads();
}
