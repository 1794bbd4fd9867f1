// Runs one of the tests' kernels on a real GPU. Usage: program MODE [NUMBER]
#include <poll.h>

#include <cstdlib>
#include <string>

#include "../cuda/fixtures/kernels.cu"
#include "hardware.cu"

namespace {

void Say(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

void LaunchSpin(const int* from, int* started, bool fills_gpu) {
  int sms, blocks_per_sm;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, spin, 256, 0);
  *started = 0;
  if (fills_gpu) spin<<<sms * blocks_per_sm, 256>>>(from, started);
  else spin<<<1, 64>>>(from, started);
  while (!*static_cast<volatile int*>(started) && cudaStreamQuery(0) == cudaErrorNotReady) continue;
}

// Launches until its input ends, and then loads a kernel that it has not used before.
void Work(int* out) {
  auto total = reinterpret_cast<unsigned*>(out);
  unsigned rounds = 0, counted;
  cudaMemset(total, 0, sizeof *total);
  for (pollfd input = {0, POLLIN}; poll(&input, 1, 0) == 0;) {
    count<<<1, 64>>>(total);
    cudaDeviceSynchronize();
    if (rounds++ == 0) Say("working");
  }
  cudaMemcpy(&counted, total, sizeof counted, cudaMemcpyDeviceToHost);
  Say(counted == rounds * 2080 ? "the total is right" : "the total is wrong");
  squares<<<1, 32>>>(out);
}

// Eight blocks, in clusters of two. It takes sm_90 or later.
void LaunchClusters(int* out) {
  cudaLaunchAttribute clusters = {cudaLaunchAttributeClusterDimension};
  clusters.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config = {8, 32, 0, nullptr, &clusters, 1};
  cudaLaunchKernelEx(&config, squares, out);
}

}  // namespace

int main(int argc, char** argv) {
  std::string mode = argv[1];
  int number = argc > 2 ? std::atoi(argv[2]) : 1;
  int values[256];
  for (int i = 0; i < 256; i++) values[i] = 100 + i;
  int *from, *out, *pinned;
  cudaMalloc(&from, sizeof values);
  cudaMalloc(&out, (number + 4) * 256 * sizeof *out);
  cudaHostAlloc(&pinned, sizeof *pinned, cudaHostAllocMapped);
  cudaMemcpy(from, values, sizeof values, cudaMemcpyHostToDevice);
  if (cudaError_t error = cudaGetLastError()) return std::printf("no GPU: %s\n", cudaGetErrorString(error)), 1;

  if (mode == "spin" || mode == "fill") LaunchSpin(from, pinned, mode == "fill");
  if (mode == "run") nested<<<number, 64>>>(reinterpret_cast<double*>(out), from, 5);
  if (mode == "fault") nested<<<1, 64>>>(reinterpret_cast<double*>(out), reinterpret_cast<int*>(0x123400000000), 5);
  if (mode == "diverge") diverge<<<1, 32>>>(out, from);
  if (mode == "squares") squares<<<number, 256>>>(out);
  if (mode == "chatter") chatter<<<1, 1>>>(out);
  if (mode == "clusters") LaunchClusters(out);
  if (mode == "greedy") cudaMalloc(&out, size_t{1} << 50);  // @greedy
  if (mode == "work") Work(out);
  if (mode == "trouble") {
    squares<<<4, 256>>>(out);
    trouble<<<4, 64>>>(out, number);
    squares<<<4, 256>>>(out);
  }
  if (mode == "language") {
    float* managed;
    cudaMallocManaged(&managed, 32 * sizeof *managed);
    for (int i = 0; i < 32; i++) managed[i] = 0.25f * i;
    *pinned = 1000;
    language<<<1, 32, 32 * sizeof(int)>>>(geometry::Vector<float>{1.5f, -2}, managed, pinned);
  }
  Say("launched");
  int status = cudaDeviceSynchronize();
  std::printf("kernel status %d\n", status);  // @after
  return 0;
}
