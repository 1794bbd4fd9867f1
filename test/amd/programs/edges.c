// Usage: edges KERNEL-FILE. Runs `place` on a grid of 20 by 9 work-items, in groups of 16 by 6.
#include <mockaccel.h>

int launch_items(ma_module* module, const char* kernel, ma_dim3 items, ma_dim3 block, const void* params, size_t size);

int main(int argc, char** argv) {
  ma_module* module = ma_module_load(argv[argc - 1]);
  return launch_items(module, "place", (ma_dim3){20, 9, 1}, (ma_dim3){16, 6, 1}, "", 0) || ma_synchronize();
}
