#include <mockaccel.h>
#include <stdio.h>

#include "compute.h"

int main(int argc, char** argv) {
  unsigned long* out = ma_alloc((CASES + 2) * sizeof *out);
  if (ma_launch(ma_module_load(argv[1]), "run", (ma_dim3){8, 4, 1}, (ma_dim3){8, 4, 4}, &out, sizeof out) ||
      ma_synchronize()) {
    return puts(ma_last_error());
  }
  int wrong = 0;
  for (int i = 0; i < CASES; i++) wrong += out[i] != compute(i);
  printf("%d wrong, ids add up to %lu, halves to %g\n", wrong, out[CASES], *(float*)&out[CASES + 1]);
  return 0;
}
