// Uses the stand-in as the CUDA runtime uses the driver: it opens it late. Usage: program [pause] LIBRARY
// With `pause` it waits for a line of input after cuInit, before it has a context.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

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
  // As frameworks do, which choose their GPU by their rank.
  if (getenv("CHOSEN_GPU")) setenv("CUDA_VISIBLE_DEVICES", getenv("CHOSEN_GPU"), 1);
  init(0);
  if (argc > 2) {
    puts("initialized");
    fflush(stdout);
    getchar();
  }
  int status = run(launched);            // @run
  printf("kernel status %d\n", status);  // @after
  return 0;
}
