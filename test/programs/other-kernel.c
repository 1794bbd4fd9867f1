// A module that has nothing in common with kernels.c.
#include <mockaccel_device.h>

struct span {
  int* values;
  unsigned count;
};

__attribute__((noinline)) int clamp(int value, int limit) { return value < limit ? value : limit; }

__kernel void saturate(const struct span* span) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < span->count) span->values[at] = clamp(span->values[at], 255);  // @saturate
}
