/* The messages between the device's process and its host runtime or debug library: one SOCK_SEQPACKET message each
 * way, so that a sender stopped by a debugger never leaves half of one. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "include/mockaccel.h"
#include "include/mockaccel_debug.h"

/* A device's memory is one sparse file. The host maps the first device's here, and the others' after it. */
#define MA_ARENA_BASE 0x200000000000ull
#define MA_ARENA_SIZE (64ull << 30)

static inline uint64_t ma_arena_base(unsigned device) { return MA_ARENA_BASE + device * MA_ARENA_SIZE; }

/* The descriptors that the device's process starts with. Its one argument is its number. */
enum { MA_LISTENER_FD = 3, MA_ARENA_FD, MA_LIFELINE_FD };

/* A debugger's messages start with a madbg_request instead. Its first is MA_ATTACH, which carries the notifier. */
enum ma_command { MA_ALLOC = 1, MA_FREE, MA_LOAD, MA_UNLOAD, MA_LAUNCH, MA_SYNCHRONIZE, MA_ATTACH };

/* Followed by a NUL-terminated name, and for a launch by the parameters. */
typedef struct {
  uint32_t command;
  ma_dim3 grid, block;
  uint64_t address, size;
} ma_request;

/* A reply is a 64-bit result, negative for a failure, and then data or the failure's text. */

static inline socklen_t ma_socket_address(const char* endpoint, struct sockaddr_un* address) {
  memset(address, 0, sizeof *address);
  address->sun_family = AF_UNIX;
  size_t length = strlen(endpoint);
  if (length >= sizeof address->sun_path) length = sizeof address->sun_path - 1;
  memcpy(address->sun_path + 1, endpoint, length);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static inline int ma_connect(const char* endpoint) {
  struct sockaddr_un address;
  socklen_t size = ma_socket_address(endpoint, &address);
  int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr*)&address, size)) == 0) return fd;
  close(fd);
  return -1;
}

/* Room for one descriptor beside a message. */
typedef union {
  char bytes[CMSG_SPACE(sizeof(int))];
  size_t alignment;
} ma_enclosure;

/* Requests come in long runs, and waking a sleeping core takes longer than an answer. */
static inline void ma_expect_message(int fd) {
  enum { POLLS = 150 };
  struct pollfd input = {fd, POLLIN, 0};
  for (int i = 0; i < POLLS && poll(&input, 1, 0) == 0; i++) continue;
}

/* Sends the message, if any, and receives the reply. Returns the size of its data, or -1. */
static inline ssize_t ma_exchange(int fd, const struct msghdr* request, int64_t* result, void* data, size_t room) {
  if (request && TEMP_FAILURE_RETRY(sendmsg(fd, request, MSG_NOSIGNAL)) < 0) return -1;
  ma_expect_message(fd);
  struct iovec parts[] = {{result, sizeof *result}, {data, room}};
  ssize_t size = TEMP_FAILURE_RETRY(readv(fd, parts, 2));
  if (size == 0) errno = EPIPE;
  return size > 0 ? size - (ssize_t)sizeof *result : -1;
}
