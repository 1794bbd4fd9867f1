// Queues three kernels of kernels.c, the second of which faults. Usage: queue KERNEL-FILE
#include <mockaccel.h>
#include <stdio.h>

int main(int argc, char** argv) {
  ma_module* module = ma_module_load(argv[1]);
  int* data = ma_alloc(129 * sizeof *data);
  const char* kernels[] = {"spin", "bad_address", "recurse"};
  for (int i = 0; i < 3; i++)
    ma_launch(module, kernels[i], (ma_dim3){2, 1, 1}, (ma_dim3){64, 1, 1}, &data, sizeof data);
  __atomic_store_n(data, -1, __ATOMIC_RELAXED);
  printf("status %d\n", ma_synchronize());
  return 0;
}
