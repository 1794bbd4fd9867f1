// Kernels for launch.c that keep pointers in structures and arrays.
#include <mockaccel_device.h>

struct view {
  int* data;
  int count;
};
struct closure {
  struct view* views[2];
  int* own;
  long looks_like_one;
};

__shared__ int everywhere[4];

__attribute__((noinline)) static void use(const struct closure* closure, int id) {
  __syncthreads();                                // @use
  if (id == 40) closure->views[0]->data[5] = -1;  // @stray
  __syncthreads();
}

__kernel void views(int** data) {
  __shared__ int tile[64];
  int id = threadIdx.x;
  int numbers[4] = {11, 12, 13, 14 + id};
  struct view of_tile = {tile, 64}, of_numbers = {numbers, 4};
  tile[id] = 100 + id;
  everywhere[0] = 7;
  use(&(struct closure){{&of_tile, &of_numbers}, &id, (long)&id}, id);  // @call
  numbers[1] = 20;
  (*data)[1 + blockIdx.x * 64 + id] = tile[5] + *of_numbers.data;  // @last
}
