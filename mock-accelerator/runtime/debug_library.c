/* libmockaccel-debug.so. */
#include <stdbool.h>
#include <stdlib.h>
#include <sys/time.h>

#include "../wire.h"

struct madbg_session {
  int requests, notifier;
  bool is_ahead;
  madbg_request ahead;
};

static long exchange(int fd, const struct msghdr* request, void* output) {
  int64_t result;
  ssize_t length = ma_exchange(fd, request, &result, output, output ? MADBG_MAX_DATA : 0);
  if (length < 0) return errno == EAGAIN ? -ETIMEDOUT : -EPIPE;
  return result < 0 ? result : length;
}

static long send_notifier(int fd, int notifier) {
  madbg_request request = {.operation = MA_ATTACH};
  ma_enclosure enclosure = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                           .msg_iovlen = 1,
                           .msg_control = enclosure.bytes,
                           .msg_controllen = sizeof enclosure.bytes};
  struct cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof notifier), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(CMSG_DATA(header), &notifier, sizeof notifier);
  return exchange(fd, &message, NULL);
}

madbg_session* madbg_attach(const char* endpoint) {
  int ends[2];
  madbg_session* session = malloc(sizeof *session);
  if (!session || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
    free(session);
    return NULL;
  }
  *session = (madbg_session){.requests = ma_connect(endpoint), .notifier = ends[0]};
  struct timeval patience = {.tv_sec = 4};
  bool is_connected =
      session->requests >= 0 && setsockopt(session->requests, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0;
  long result = is_connected ? send_notifier(session->requests, ends[1]) : -errno;
  close(ends[1]);
  if (result == 0) return session;
  madbg_detach(session);
  errno = (int)-result;
  return NULL;
}

void madbg_detach(madbg_session* session) {
  if (session->requests >= 0) close(session->requests);
  close(session->notifier);
  free(session);
}

int madbg_notifier(madbg_session* session) { return session->notifier; }

void madbg_ask_ahead(madbg_session* session, const madbg_request* request) {
  if (session->is_ahead) return;
  session->ahead = *request;
  session->is_ahead = send(session->requests, request, sizeof *request, MSG_NOSIGNAL) >= 0;
}

long madbg_perform(madbg_session* session, const madbg_request* request, const void* input, size_t size, void* output) {
  if (size > MADBG_MAX_DATA) return -EINVAL;
  if (session->is_ahead) {
    session->is_ahead = false;
    long result = exchange(session->requests, NULL, output);
    if (result == -ETIMEDOUT || memcmp(request, &session->ahead, sizeof *request) == 0) return result;
  }
  struct iovec parts[] = {{(void*)request, sizeof *request}, {(void*)input, size}};
  return exchange(session->requests, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, output);
}
