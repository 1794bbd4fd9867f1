// Queues kernels of kernels.c: one that spins, one that faults, and COUNT more. Usage: queue KERNEL-FILE COUNT
#include <mockaccel.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  ma_module* module = ma_module_load(argv[1]);
  int* data = ma_alloc(129 * sizeof *data);
  const char* kernels[] = {"spin", "bad_address", "recurse"};
  for (int i = 0; i < 2 + atoi(argv[2]); i++)
    ma_launch(module, kernels[i < 2 ? i : 2], (ma_dim3){2, 1, 1}, (ma_dim3){64, 1, 1}, &data, sizeof data);
  __atomic_store_n(data, -1, __ATOMIC_RELAXED);
  printf("status %d\n", ma_synchronize());
  return 0;
}
