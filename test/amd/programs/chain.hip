// A chain of calls, in which every function keeps its argument, so that any frame's can be checked from any callee.
#include <hip/hip_runtime.h>
#include <stdio.h>

__device__ __noinline__ int leaf(int c) { return c + 1; }

__device__ __noinline__ int down(int n) {
  if (n <= 1) return leaf(11);
  return n * down(n - 1);
}

__device__ __noinline__ int aligned(int b) {
  alignas(128) volatile int pair[2] = {b, b};
  return leaf(11) + pair[1];
}

__device__ __noinline__ int meet(int m) {
  __syncthreads();
  return m;
}

__device__ __noinline__ int middle(int a) {
  int product = down(2);
  return product + aligned(77) + meet(33) + a;
}

__global__ void chain(int* out, int magic) {
  int mine = magic + threadIdx.x;
  int result = middle(55);  // @call
  out[threadIdx.x] = result + mine;
}

int main() {
  int *device, host[4];
  if (hipMalloc(&device, sizeof host)) return 1;
  chain<<<1, 4>>>(device, 1234);
  if (hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost)) return 1;
  printf("result %d\n", host[3]);
}
