// Runs one kernel of kernel.c. Usage: host KERNEL-FILE NAME
#include <mockaccel.h>
#include <stdio.h>

enum { BLOCKS = 100, THREADS = 128, COUNT = BLOCKS * THREADS };

int main(int argc, char** argv) {
  struct {
    int** rows;
    int* values;
  } tables = {ma_alloc(COUNT * sizeof(int*)), ma_alloc(COUNT * sizeof(int))};
  for (int i = 0; i < COUNT; i++) tables.rows[i] = i == 7001 ? NULL : &tables.values[i];

  ma_module* module = argc == 3 ? ma_module_load(argv[1]) : NULL;
  int failed =
      !module || ma_launch(module, argv[2], (ma_dim3){BLOCKS, 1, 1}, (ma_dim3){THREADS, 1, 1}, &tables, sizeof tables);
  puts(failed ? "not launched" : "launched");
  fflush(stdout);
  if (failed || ma_synchronize()) return puts(ma_last_error()), 1;
  return 0;
}
