#include <mockaccel_device.h>

#include "compute.h"

__kernel void run(unsigned long** out) {
  unsigned block = blockIdx.x + gridDim.x * blockIdx.y;
  unsigned id = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * (threadIdx.z + blockDim.z * block));
  (*out)[id] = compute(id);
  atomicAdd(&(*out)[CASES], (unsigned long)id);
  atomicAdd((float*)&(*out)[CASES + 1], 0.5f);
}
