// Runs a kernel of kernels.c on each of two devices at once. Usage: devices KERNEL-FILE FIRST-KERNEL SECOND-KERNEL
// Device 0 gets one block of 32 threads, and device 1 gets two of 64. `spin` runs until a line comes on stdin.
#include <mockaccel.h>
#include <stdio.h>
#include <string.h>

int* data[2];

int main(int argc, char** argv) {
  ma_module* modules[2];
  for (unsigned i = 0; i < 2; i++) {
    ma_set_device(i);
    modules[i] = ma_module_load(argv[1]);
    data[i] = ma_alloc(129 * sizeof **data);
  }
  for (unsigned i = 0; i < 2; i++)
    ma_launch(modules[i], argv[2 + i], (ma_dim3){1 + i, 1, 1}, (ma_dim3){32 << i, 1, 1}, &data[i], sizeof *data);
  if (strcmp(argv[2], "spin") == 0) {
    while (!__atomic_load_n(&data[0][32], __ATOMIC_RELAXED) || !__atomic_load_n(&data[1][128], __ATOMIC_RELAXED))
      continue;
    puts("spinning");
    fflush(stdout);
    getchar();
    data[0][0] = data[1][0] = -1;
  }
  for (unsigned i = 0; i < 2; i++) {
    ma_set_device(i);
    int status = ma_synchronize(), sum = 0;
    for (int at = 1; at <= 128; at++) sum += data[i][at];
    printf("device %u: status %d, sum %d\n", i, status, sum);
  }
  return 0;
}
