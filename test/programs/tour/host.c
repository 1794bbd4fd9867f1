// Usage: host KERNEL-FILE
#include <mockaccel.h>
#include <stdio.h>

#include "tour.h"

int main(int argc, char** argv) {
  ma_module* module = ma_module_load(argv[argc - 1]);
  int* out = ma_alloc(2 * THREADS * sizeof *out);
  struct tour_params params = {out, 3};
  int failed = ma_launch(module, "tour", (ma_dim3){2, 1, 1}, (ma_dim3){THREADS, 1, 1}, &params, sizeof params);
  failed = failed || ma_synchronize();
  long sum = 0;  // @after
  for (int i = 0; i < 2 * THREADS; i++) sum += (i + 1) * out[i];
  printf("sum = %ld\n", sum);
  return failed;
}
