// Uses the stand-in as the CUDA runtime uses the driver: it opens it late. Usage: program LIBRARY
#include <dlfcn.h>
#include <stdio.h>

// As in a program that nvcc has linked.
void __cudaRegisterFatBinary(void) {}

static void launched(void) {
  puts("launched");
  fflush(stdout);
}

int main(int argc, char** argv) {
  void* driver = dlopen(argv[argc - 1], RTLD_NOW);
  int (*init)(unsigned) = dlsym(driver, "cuInit");
  int (*run)(void (*)(void)) = dlsym(driver, "standInRun");
  init(0);
  int status = run(launched);
  printf("kernel status %d\n", status);  // @after
  return 0;
}
