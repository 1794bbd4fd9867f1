// The tests' kernels among those of a template library. Each of TYPES adds some 13 MB to a cubin with -G.
#include <thrust/device_vector.h>
#include <thrust/functional.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include "../../test/cuda/fixtures/kernels.cu"

template <typename T>
double sorted_sum(size_t count) {
  thrust::device_vector<T> values(count);
  thrust::transform(values.begin(), values.end(), values.begin(), thrust::negate<T>());
  thrust::sort(values.begin(), values.end());
  return thrust::reduce(values.begin(), values.end());
}

template <typename... Types>
double all_sums(size_t count) {
  return (sorted_sum<Types>(count) + ...);
}

int main(int count, char**) { return all_sums<TYPES>(count) > 0; }
