// A call that is inlined into some 8,000 instructions.
#include <mockaccel_device.h>

#define TEN_TIMES(code) code code code code code code code code code code

static inline __attribute__((always_inline)) unsigned mix(unsigned value) {
  TEN_TIMES(TEN_TIMES(TEN_TIMES(value = value * 5 + 3; value ^= 9;)))
  value += 1;  // @inside
  return value;
}

__kernel void churning(int** data) {
  unsigned value = threadIdx.x;  // @start
  value = mix(value);            // @call
  (*data)[threadIdx.x] = value;  // @after
}
