// Names its thread, and calls into a library. Usage: named NAME LIBRARY
#include <dlfcn.h>
#include <sys/prctl.h>

int main(int argc, char** argv) {
  prctl(PR_SET_NAME, argv[1]);
  int (*function)(int) = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "library_function");
  return function(0);
}
