#include <mockaccel.h>
#include <stdio.h>

int main(void) {
  ma_module* module = ma_module_load("kernel.elf");
  float* data = ma_alloc(100 * 128 * sizeof *data);
  ma_launch(module, "normalize", (ma_dim3){100, 1, 1}, (ma_dim3){128, 1, 1}, &data, sizeof data);
  ma_synchronize();
  ma_launch(module, "hang", (ma_dim3){4, 1, 1}, (ma_dim3){64, 1, 1}, &data, sizeof data);
  puts("hanging");
  fflush(stdout);
  return ma_synchronize();
}
