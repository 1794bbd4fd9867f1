// A call into the simulated driver, which listens at $SIMULATED_KFD. Like the kernel it is given a request and a
// pointer, and reaches into the caller's memory by itself.
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int driver_open(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const char* path = getenv("SIMULATED_KFD");
  strncpy(address.sun_path, path ? path : "", sizeof address.sun_path - 1);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(fd, (struct sockaddr*)&address, sizeof address) == 0) return fd;
  close(fd);
  errno = ENOENT;
  return -1;
}

static int driver_call(int fd, uint32_t request, const void* argument) {
  uint64_t message[] = {getpid(), gettid(), request, (uintptr_t)argument};
  int32_t result = -ENODEV;
  if (send(fd, message, sizeof message, MSG_NOSIGNAL) == sizeof message) {
    while (recv(fd, &result, sizeof result, 0) < 0 && errno == EINTR) continue;
  }
  if (result < 0) errno = -result;
  return result < 0 ? -1 : result;
}
