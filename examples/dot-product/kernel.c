#include <mockaccel_device.h>

#include "dot.h"

__constant__ int weights[4] = {1, 2, 3, 4};

static inline __attribute__((always_inline)) int weigh(int value, int index) {
  int weight = weights[index % 4];
  return value * weight;
}

static __attribute__((noinline)) int product(const struct dot_params* p, int index) {
  int plain = p->a[index] * p->b[index];
  return weigh(plain, index);
}

__kernel void dot(const struct dot_params* p) {
  __shared__ int partial[BLOCK_SIZE];
  int slot = threadIdx.x;
  int index = blockIdx.x * blockDim.x + slot;
  int term = 0;
  if (index < p->count) {
    term = product(p, index);
  }
  partial[slot] = term;
  __syncthreads();
  if (slot == 0) {
    int sum = 0;
    for (int i = 0; i < BLOCK_SIZE; i++) sum += partial[i];
    atomicAdd(p->result, sum);
  }
}
