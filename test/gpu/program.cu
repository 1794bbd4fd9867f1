// Runs the kernels of the CUDA tests on a real GPU. Usage: program run|many|fault|spin|fill
#include <cstdio>
#include <string>

#include "../cuda/fixtures/kernels.cu"

extern "C" __global__ void spin(const volatile int* from, volatile int* started) {
  *started = 1;
  for (int going = 1; going != 0;) {
    going = from[0];  // @spin
  }
}

int main(int, char** argv) {
  std::string mode = argv[1];
  int values[256];
  for (int i = 0; i < 256; i++) values[i] = 100 + i;
  int *from, *started;
  double* out;
  cudaMalloc(&from, sizeof values);
  cudaMalloc(&out, 64 * sizeof *out);
  cudaHostAlloc(&started, sizeof *started, cudaHostAllocMapped);
  cudaMemcpy(from, values, sizeof values, cudaMemcpyHostToDevice);
  if (cudaError_t error = cudaGetLastError()) return std::printf("no GPU: %s\n", cudaGetErrorString(error)), 1;

  if (mode == "spin" || mode == "fill") {
    int sms, blocks_per_sm;
    cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, spin, 256, 0);
    *started = 0;
    if (mode == "fill") spin<<<sms * blocks_per_sm, 256>>>(from, started);
    else spin<<<1, 64>>>(from, started);
    while (!*static_cast<volatile int*>(started) && cudaStreamQuery(0) == cudaErrorNotReady) continue;
  } else {
    nested<<<mode == "many" ? 16 : 1, 64>>>(out, mode == "fault" ? reinterpret_cast<int*>(0x123400000000) : from, 5);
  }
  std::puts("launched");
  std::fflush(stdout);
  int status = cudaDeviceSynchronize();
  std::printf("kernel status %d\n", status);  // @after
  return 0;
}
