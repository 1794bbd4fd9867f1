// Opens the runtime by dlopen, as programs open libcuda. Usage: late-runtime RUNTIME KERNEL-FILE
#include <dlfcn.h>
#include <stdio.h>

#include "../../mock-accelerator/include/mockaccel.h"

#define CALL(name) ((__typeof__(&name))dlsym(runtime, #name))

int main(int argc, char** argv) {
  void* runtime = dlopen(argv[1], RTLD_NOW);
  int* data = CALL(ma_alloc)(33 * sizeof *data);
  CALL(ma_launch)(CALL(ma_module_load)(argv[2]), "fill", (ma_dim3){1, 1, 1}, (ma_dim3){32, 1, 1}, &data, sizeof data);
  int status = CALL(ma_synchronize)();
  printf("status %d, last %d\n", status, data[32]);
  return status;
}
