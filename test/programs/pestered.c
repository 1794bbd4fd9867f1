// Jobs that get one signal after another, and check what they see. Usage: pestered SCENARIO [LIBRARY]
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { LIMIT_MS = 30, QUEUED = 2000, BYTES = 1 << 20, PIECE = 1 << 15 };
static pthread_t first;
static atomic_int received;
static const char* library;

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * now.tv_sec + 1e-6 * now.tv_nsec;
}

// It is ignored, so only a tracer makes it interrupt anything.
static void* pester(void* unused) {
  for (;; usleep(1000)) pthread_kill(first, SIGWINCH);
}

// Each must time out, and none early.
static void wait_in_vain(void) {
  int poller = epoll_create1(0), ends[2];
  sigset_t none;
  sigemptyset(&none);
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(*ends, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000 * LIMIT_MS}, sizeof(struct timeval));
  for (int round = 0; round < 6; round++) {
    double start = milliseconds();
    if (round < 2)
      assert(epoll_wait(poller, &(struct epoll_event){}, 1, LIMIT_MS) == 0);
    else if (round < 4)
      assert(read(*ends, &(char){0}, 1) < 0 && errno == EAGAIN);
    else
      assert(sigtimedwait(&none, NULL, &(struct timespec){0, 1000000 * LIMIT_MS}) < 0 && errno == EAGAIN);
    assert(milliseconds() - start >= LIMIT_MS);
  }
}

static void receive(int number, siginfo_t* info, void* context) {
  assert(info->si_code == SI_QUEUE && info->si_pid == getpid() && info->si_value.sival_int == received++);
}

static void* send_values(void* unused) {
  for (int i = 0; i < QUEUED; i++) {
    assert(pthread_sigqueue(first, SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    if (i == QUEUED / 2 && library) assert(dlopen(library, RTLD_NOW));
  }
  return NULL;
}

static unsigned sent[BYTES / sizeof(unsigned)], arrived[BYTES / sizeof(unsigned)];

// Slowly, so that the other end blocks. Halfway through it opens the library.
static void move_slowly(int fd, void* bytes, ssize_t (*move)()) {
  for (ssize_t done = 0, count; done < BYTES; done += count, usleep(500)) {
    assert((count = move(fd, (char*)bytes + done, (size_t)(BYTES - done < PIECE ? BYTES - done : PIECE))) > 0);
    if (done > BYTES / 2 && library) assert(dlopen(library, RTLD_NOW));
  }
}

static void* drain(void* fd) { return move_slowly(*(int*)fd, arrived, read), NULL; }
static void* feed(void* fd) { return move_slowly(*(int*)fd, sent, write), NULL; }
static void* hang_up(void* fd) { return usleep(1000 * LIMIT_MS), close(*(int*)fd), NULL; }
static void* interrupt(void* unused) { return usleep(1000 * LIMIT_MS), pthread_kill(first, SIGUSR1), NULL; }
static void do_nothing(int number) {}

// Each call must move all of its bytes, once and in order.
static void transfer_whole(void) {
  for (unsigned i = 0; i < BYTES / sizeof i; i++) sent[i] = i;
  char* bytes = (char*)sent;
  struct iovec parts[] = {{bytes, 100001}, {NULL, 0}, {bytes + 100001, 499999}, {bytes + 600000, BYTES - 600000}};
  for (int round = 0; round < 4; round++) {
    int ends[2];
    pthread_t other;
    memset(arrived, 0, BYTES);
    assert((round < 2 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
    pthread_create(&other, NULL, round < 3 ? drain : feed, ends);
    if (round == 0) assert(write(ends[1], sent, BYTES) == BYTES);
    if (round == 1) assert(writev(ends[1], parts, 4) == BYTES);
    if (round == 2) assert(send(ends[1], sent, BYTES, MSG_NOSIGNAL) == BYTES);
    if (round == 3) assert(recv(ends[1], arrived, BYTES, MSG_WAITALL) == BYTES);
    pthread_join(other, NULL);
    assert(memcmp(sent, arrived, BYTES) == 0);
  }
}

static void connect_by_tcp(int ends[2]) {
  struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof place;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  assert(bind(listener, (void*)&place, size) == 0 && listen(listener, 1) == 0);
  getsockname(listener, (void*)&place, &size);
  assert(connect(ends[1] = socket(AF_INET, SOCK_STREAM, 0), (void*)&place, size) == 0);
  ends[0] = accept(listener, NULL, NULL);
}

// Each must end early, as it does untraced: for a handler, a reader that has gone, a time-out, and a short message.
static void transfer_part(void) {
  signal(SIGUSR1, do_nothing);
  signal(SIGPIPE, SIG_IGN);
  int ends[2];
  for (int round = 0; round < 3; round++) {
    pthread_t other;
    assert((round < 2 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
    if (round < 2) pthread_create(&other, NULL, round ? hang_up : interrupt, ends);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 1000 * LIMIT_MS}, sizeof(struct timeval));
    ssize_t count = write(ends[1], sent, BYTES);
    assert(count > 0 && count < BYTES);
    if (round != 1) assert(read(*ends, arrived, BYTES) == count);
  }
  // A peer that closes with a byte unread resets the connection, and one of two calls must say so.
  pthread_t closer;
  connect_by_tcp(ends);
  assert(write(ends[0], "x", 1) == 1 && write(ends[1], "x", 1) == 1);
  pthread_create(&closer, NULL, hang_up, ends);
  assert((recv(ends[1], arrived, 2, MSG_WAITALL) < 0 || recv(ends[1], arrived, 1, 0) < 0) && errno == ECONNRESET);
  socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
  for (double start = milliseconds(); milliseconds() - start < LIMIT_MS;)
    assert(write(*ends, "x", 1) == 1 && recv(ends[1], arrived, 2, MSG_WAITALL) == 1);
}

static void* replace(void* unused) { return (void*)(long)execlp("echo", "echo", "unharmed", NULL); }

int main(int argc, char** argv) {
  pthread_t other;
  first = pthread_self();
  library = argv[2];
  pthread_create(&other, NULL, pester, NULL);
  if (strcmp(argv[1], "waits") == 0) wait_in_vain();
  if (strcmp(argv[1], "transfers") == 0) transfer_whole(), transfer_part();
  if (strcmp(argv[1], "queues") == 0) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = receive, .sa_flags = SA_SIGINFO}, NULL);
    pthread_create(&other, NULL, send_values, NULL);
    while (received < QUEUED) usleep(1000);
  }
  if (strcmp(argv[1], "replaces") == 0) {
    pthread_create(&other, NULL, replace, NULL);
    pthread_join(other, NULL);
    return 1;
  }
  puts("unharmed");
  return 0;
}
