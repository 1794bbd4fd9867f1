// Runs one kernel of kernels.c. Usage: launch KERNEL-FILE NAME BLOCKS THREADS
// The kernel `spin` runs until a line comes on stdin.
#include <mockaccel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int* data;

int twice(int value) { return 2 * value; }

int main(int argc, char** argv) {
  unsigned blocks = atoi(argv[3]), threads = atoi(argv[4]);
  ma_module* module = ma_module_load(argv[1]);
  data = ma_alloc((blocks * threads + 1) * sizeof *data);
  if (!module || ma_launch(module, argv[2], (ma_dim3){blocks, 1, 1}, (ma_dim3){threads, 1, 1}, &data, sizeof data)) {
    printf("failed: %s\n", ma_last_error());
    return 9;
  }
  if (strcmp(argv[2], "spin") == 0) {
    while (__atomic_load_n(&data[blocks * threads], __ATOMIC_RELAXED) == 0) continue;
    puts("spinning");
    fflush(stdout);
    getchar();
    data[0] = -1;
  }
  int status = ma_synchronize();  // @launched
  long sum = 0;                   // @synchronized
  for (unsigned i = 1; i <= blocks * threads; i++) sum += data[i];
  printf("status %d, sum %ld%s%s\n", status, sum, status ? ": " : "", status ? ma_last_error() : "");
  return status;
}
