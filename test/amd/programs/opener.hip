// Opens a library that has a variable with the name of its own. Its own module is never loaded.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <stdio.h>

#ifdef LIBRARY
static __device__ int counter = 99;

__global__ void bump(int* out) { *out = ++counter; }

extern "C" int run() {
  int *device, result;
  if (hipMalloc(&device, sizeof result)) return 1;
  bump<<<1, 1>>>(device);
  return hipMemcpy(&result, device, sizeof result, hipMemcpyDeviceToHost) ? 1 : result;
}
#else
__device__ int counter = 7;

int main(int, char** arguments) {
  auto run = (int (*)())dlsym(dlopen(arguments[1], RTLD_NOW), "run");
  run();
  printf("the library has %d\n", run());  // @again
}
#endif
