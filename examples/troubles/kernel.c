// Three kernels, each with one bug. docs/guide.md finds them.
#include <mockaccel_device.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

struct tables {
  int** rows;
  int* values;
};

__kernel void faults(const struct tables* t) {
  int* row = t->rows[INDEX];
  t->values[INDEX] = row[0];
}

__attribute__((noinline)) void wait_for(volatile int* flag) {
  while (*flag == 0) continue;
}

__kernel void hangs(const struct tables* t) {
  if (threadIdx.x == 0 && blockIdx.x != 41) t->values[blockIdx.x] = 1;
  __syncthreads();
  wait_for(&t->values[blockIdx.x]);
}

__kernel void miscounts(const struct tables* t) {
  int index = INDEX;
  short square = index * index;
  t->values[index] = square;
}
