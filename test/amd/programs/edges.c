// Usage: edges KERNEL-FILE. Runs `place` on a grid of 20 by 9 work-items, in groups of 16 by 6.
#include "../simulator/runtime.h"

int main(int argc, char** argv) {
  ma_module* module = ma_module_load(argv[argc - 1]);
  return dispatch(module, "place", (ma_dim3){20, 9, 1}, (ma_dim3){16, 6, 1}, ma_alloc(MA_MAX_PARAMS)) ||
         ma_synchronize();
}
