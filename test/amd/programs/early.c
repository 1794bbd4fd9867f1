// Usage: early KERNEL-FILE. The kernel writes to memory that is there before the runtime starts.
#include <mockaccel.h>

int numbers[1 + 16];

int main(int argc, char** argv) {
  int* data = numbers;
  ma_module* module = ma_module_load(argv[argc - 1]);
  return ma_launch(module, "fill", (ma_dim3){1, 1, 1}, (ma_dim3){16, 1, 1}, &data, sizeof data) || ma_synchronize();
}
