// Kernels that only a real GPU can run: each of them needs the hardware to branch, wait or fault by itself.
#include <cassert>
#include <cstdio>

extern "C" __global__ void spin(const volatile int* from, volatile int* started) {
  *started = 1;
  for (int going = 1; going != 0;) {
    going = from[0];  // @spin
  }
}

extern "C" __global__ void diverge(int* out, const int* from) {
  int me = threadIdx.x;
  int value = 0;  // @fork
  if (me % 2 == 0) {
    value = from[me];  // @even
    value += 1;        // @even-more
  } else {
    value = -from[me];  // @odd
    value -= 1;         // @odd-more
  }
  __syncwarp();                                        // @join
  int neighbour = __shfl_xor_sync(~0u, value, 1);      // @shuffle
  for (int i = 0; i < 100; i++) neighbour += i & me;   // @loop
  out[me] = value + neighbour;                         // @after-loop
}

extern "C" __global__ void chatter(int* out) {
  printf("said before the stop\n");
  *out = 1;  // @said
}

extern "C" __global__ void squares(int* out) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  int square = index * 3;
  out[index] = square;  // @square
}

extern "C" __global__ void count(unsigned* total) {
  unsigned step = threadIdx.x + 1;
  atomicAdd(total, step);  // @count
}

__device__ __noinline__ int factorial(int n) {
  if (n <= 1) return 1;  // @base
  return n * factorial(n - 1);
}

namespace geometry {
template <typename Real>
struct Vector {
  Real x, y;
  __device__ Real dot(const Vector& other) const {
    return x * other.x + y * other.y;  // @dot
  }
};
}  // namespace geometry

__managed__ int in_managed = 11;

template <typename Real>
__global__ void language(geometry::Vector<Real> by_value, Real* managed, const int* pinned) {
  extern __shared__ int dynamic[];
  __shared__ float fixed[32];
  int me = threadIdx.x;
  dynamic[me] = 2 * me;
  fixed[me] = 0.5f * me;
  __syncthreads();
  geometry::Vector<Real> own = {Real(me), 2};
  int* to_shared = dynamic + 3;
  Real* to_local = &own.y;
  bool is_odd = me & 1;
  short small = -me;
  managed[me] = own.dot(by_value) + factorial(4);  // @language
  if (me == 0) printf("from the GPU: %d\n", *to_shared + *pinned + in_managed);
  managed[me] += *to_local + is_odd + small + fixed[31 - me];  // @language-end
}

// Each goes wrong in thread 37 of block 2 alone.
extern "C" __global__ void trouble(int* out, int kind) {
  __shared__ int tile[4];
  bool is_culprit = blockIdx.x == 2 && threadIdx.x == 37;
  int* target = out + threadIdx.x;
  if (is_culprit && kind == 0) target = reinterpret_cast<int*>(0x123400000000);
  if (is_culprit && kind == 1) target = reinterpret_cast<int*>(reinterpret_cast<char*>(out) + 1);
  if (is_culprit && kind == 2) target = tile + 0x8000 * kind;
  assert(!(is_culprit && kind == 3));  // @assert
  if (is_culprit && kind == 4) __trap();  // @trap
  if (is_culprit && kind == 5) __brkpt();  // @brkpt
  *target = kind;  // @trouble
  __syncthreads();
}
