// Has a function that only a debugger calls, and that opens a library.
#include <dlfcn.h>

static const char* path;

void open_late(void) { dlopen(path, RTLD_NOW); }

void ready(void) {}

void end(void) {}

int main(int argc, char** argv) {
  path = argv[1];
  ready();
  end();
  return 0;
}
