// Runs the `main` of a library that it opens.
#include <dlfcn.h>

int main(int argc, char** argv) {
  int (*run)(int, char**) = dlsym(dlopen(LIBRARY, RTLD_NOW), "main");
  return run(argc, argv);
}
