// Kernels for launch.c, each with a corner of run control.
#include <mockaccel_device.h>

__attribute__((always_inline)) static inline int doubled(int value) {
  int result = value + 1;
  result *= 2;  // @inlined
  return result;
}

__kernel void inlining(int** data) {
  int id = threadIdx.x;
  int result = doubled(id);  // @calls-inlined
  (*data)[1 + id] = result;  // @stores
}

int sink;

__attribute__((noinline)) void mark(int value) {
  sink = value;  // @mark
}

__kernel void void_call(int** data) {
  mark(threadIdx.x);
  (*data)[1 + threadIdx.x] = 1;  // @marked
}

int* kept;

__kernel void accesses(int** data) {
  __shared__ int tile[64];
  __shared__ int last;
  union {
    int* pointer;
    long number;
  } either = {0};
  int id = threadIdx.x, mine[2] = {1, 2};
  kept = &tile[0];           // @start
  if (id == 3) mine[1] = 9;  // @own
  tile[id] = id + 1;
  if (id >= 33 && id < 36) last = id;
  __syncthreads();
  (*data)[1 + id] = tile[(id + 33) % 64] + mine[1] + (kept == tile) + either.number;
}

__attribute__((noinline)) int odd(int value) { return 3 * value + sink; }

__attribute__((noinline)) int even(int value) {
  return 2 * value + 1 + sink;  // @even
}

__kernel void branches(int** data) {
  int value = threadIdx.x + 100;
  if (threadIdx.x & 1)
    value = odd(value);
  else
    value = even(value);
  (*data)[1 + threadIdx.x] = value;
}
