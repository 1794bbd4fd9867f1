// Variables of the device, as a host frame sees them.
#include <hip/hip_runtime.h>
#include <stdio.h>

__device__ int counter = 7;
__device__ int __hits = 8;
__managed__ int launches = 20;
__constant__ int weights[4] = {1, 2, 3, 4};

// Each side has its own.
#ifdef __HIP_DEVICE_COMPILE__
__device__ int on_both = 2;
#else
int on_both = 1;
#endif

// Apart from the others, since lldb reads 512 bytes or none.
alignas(512) __device__ int* place = &counter;

__global__ void add(int* out) {
  launches++;
  *out = *place += weights[2];  // @add
}

int main() {
  int *device, result;
  puts("starting");  // @unloaded
  if (hipMalloc(&device, sizeof result)) return 1;
  add<<<1, 1>>>(device);
  if (hipMemcpy(&result, device, sizeof result, hipMemcpyDeviceToHost)) return 1;
  printf("first %d\n", result);  // @between
  add<<<1, 1>>>(device);
  if (hipMemcpy(&result, device, sizeof result, hipMemcpyDeviceToHost)) return 1;
  printf("result %d\n", result);
}
