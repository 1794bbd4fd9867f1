// Opens and closes its arguments in turn, so that one library takes the place of another. Usage: reopen LIBRARY...
#include <dlfcn.h>

void changed(void) {}

int main(int argc, char** argv) {
  void* last = 0;
  for (int i = 1; i < argc; i++) {
    if (last && i % 3 != 0) dlclose(last);
    last = dlopen(argv[i], RTLD_NOW);
    changed();
  }
  return 0;
}
