// Linked into a program, it makes the runtime list a second device that is not there.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

__attribute__((constructor)) static void list_device(void) {
  char(*endpoints)[64] = dlsym(RTLD_DEFAULT, "ma_debug_endpoints");
  strcpy(endpoints[1], "mockaccel-lost");
}
