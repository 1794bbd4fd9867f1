// Host and device code in one file, as users write it. Usage: single [crash|misuse]
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <string.h>

struct Wide {
  int first;
  double second;
  float third[4];
  long fourth;
};

struct Huge {
  int values[40];
};

// C++ passes and returns it by address.
struct Owner {
  int held;
  __device__ Owner(int held) : held(held) {}
  __device__ Owner(const Owner& other) : held(other.held) {}
};

__device__ int counter = 7;
__constant__ int weights[4] = {1, 2, 3, 4};

namespace scales {
template <typename T>
__device__ T twice(T value) {
  T result = value + value;
  return result;  // @twice
}
}  // namespace scales

__device__ Wide widen(int seed) {
  return {seed, 2.5, {1, 2, 3, 4}, 5};  // @widen
}

__device__ Huge enlarge(int seed) {
  Huge huge;
  for (int i = 0; i < 40; i++) huge.values[i] = seed + i;
  return huge;  // @enlarge
}

__device__ Owner successor(Owner given) {
  Owner next(given.held + 1);
  return next;  // @successor
}

__device__ int second_of(int seed) {
  return enlarge(seed).values[1];  // @second
}

__global__ void fill(int* out) {  // @head
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  int value = scales::twice(index) * weights[index & 3];  // @value
  if (index & 1) {
    value += widen(index).first;  // @odd
  } else {
    value += enlarge(index).values[0] + second_of(index) + successor(index).held;  // @even
  }
  out[index] = value + counter + (index >= warpSize);  // @store
}

__global__ void crash(int* out) {
  int* place = threadIdx.x == 5 ? nullptr : out;
  *place = 1;  // @crash
}  // @end

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";  // @main
  int *device, host[8], start = 100;
  if (!strcmp(mode, "misuse")) {
    (void)hipStreamQuery(nullptr);
    hipError_t error = hipSetDevice(99);  // @misuse
    printf("hipSetDevice gave %d\n", error);
    return 0;
  }
  if (hipMalloc(&device, sizeof host) || hipMemset(device, 0, sizeof host)) return 1;
  if (hipMemcpyToSymbol(HIP_SYMBOL(counter), &start, sizeof start)) return 1;
  if (!strcmp(mode, "crash")) crash<<<1, 8>>>(device);
  fill<<<2, 4>>>(device);  // @launch
  if (hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost)) return 1;
  printf("result %d\n", host[3]);  // @result
}
