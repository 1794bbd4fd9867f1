// Jobs that get one signal after another, and check what they see. Usage: pestered SCENARIO [LIBRARY]
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { LIMIT_MS = 30, QUEUED = 2000 };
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

static void* replace(void* unused) { return (void*)(long)execlp("echo", "echo", "unharmed", NULL); }

int main(int argc, char** argv) {
  pthread_t other;
  first = pthread_self();
  library = argv[2];
  pthread_create(&other, NULL, pester, NULL);
  if (strcmp(argv[1], "waits") == 0) wait_in_vain();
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
