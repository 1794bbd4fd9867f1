// Three times: runs `fill` of the first kernel file, unloads that, and loads and unloads the second.
#include <mockaccel.h>

int main(int argc, char** argv) {
  int* data = ma_alloc(5 * sizeof *data);
  for (int round = 0; round < 3; round++) {
    ma_module* module = ma_module_load(argv[1]);
    ma_launch(module, "fill", (ma_dim3){1, 1, 1}, (ma_dim3){4, 1, 1}, &data, sizeof data);
    if (ma_synchronize()) return 1;
    ma_module_unload(module);
    ma_module_unload(ma_module_load(argv[2]));
  }
}
