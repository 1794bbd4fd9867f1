// Preloaded into the server, where it stands in for /dev/kfd.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>

#include "driver_call.h"

#define KFD_IOCTL_TYPE 'K'
#define REAL(name) ((int (*)())dlsym(RTLD_NEXT, name))
#define LAST_ARGUMENT(after, into)  \
  va_list rest;                     \
  va_start(rest, after);            \
  void* into = va_arg(rest, void*); \
  va_end(rest)

static int kfd = -1;

int open(const char* path, int flags, ...) {
  LAST_ARGUMENT(flags, mode);
  return strcmp(path, "/dev/kfd") == 0 ? kfd = driver_open() : REAL("open")(path, flags, mode);
}

int ioctl(int fd, unsigned long request, ...) {
  LAST_ARGUMENT(request, argument);
  if (fd == kfd && (request >> 8 & 0xff) == KFD_IOCTL_TYPE) return driver_call(fd, request, argument);
  return REAL("ioctl")(fd, request, argument);
}
