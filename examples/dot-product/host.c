/* A weighted dot product on the mock accelerator. Usage: host [KERNEL-FILE] */
#include <mockaccel.h>
#include <stdio.h>

#include "dot.h"

#define COUNT 100

static int fail(void) {
  fprintf(stderr, "dot-product: %s\n", ma_last_error());
  return 1;
}

int main(int argc, char** argv) {
  ma_module* module = ma_module_load(argc > 1 ? argv[1] : "kernel.elf");
  int* a = ma_alloc(COUNT * sizeof *a);
  int* b = ma_alloc(COUNT * sizeof *b);
  int* result = ma_alloc(sizeof *result);
  if (!module || !a || !b || !result) return fail();

  int expected = 0;
  for (int i = 0; i < COUNT; i++) {
    a[i] = i + 1;
    b[i] = 2;
    expected += a[i] * b[i] * (i % 4 + 1);
  }

  struct dot_params params = {a, b, result, COUNT};
  ma_dim3 grid = {(COUNT + BLOCK_SIZE - 1) / BLOCK_SIZE, 1, 1}, block = {BLOCK_SIZE, 1, 1};
  if (ma_launch(module, "dot", grid, block, &params, sizeof params) || ma_synchronize()) return fail();

  printf("dot product = %d\n", *result);
  return *result == expected ? 0 : 2;
}
