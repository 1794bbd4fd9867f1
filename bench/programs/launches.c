// A job for `accel-server run` that launches one small kernel after another. Usage: launches COUNT KERNEL-FILE
#include <mockaccel.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  long count = atol(argv[1]), done = 0;
  ma_module* module = ma_module_load(argv[2]);
  int* data = ma_alloc(33 * sizeof *data);
  ma_dim3 grid = {1, 1, 1}, block = {32, 1, 1};
  while (done < count && ma_launch(module, "fill", grid, block, &data, sizeof data) == 0) done++;
  if (ma_synchronize()) return 1;
  printf("%ld done\n", done);
  return 0;
}
