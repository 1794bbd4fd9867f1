// Jobs for `accel-server run`. Usage: night SCENARIO
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf recovery;
static int wakeup[2];
int hidden[1024] __attribute__((aligned(4096))) = {7}, *segment;

static int store(volatile int* place, int value) {
  return *place = value;  // @store
}

static void* crash(void* place) {
  return (void*)(long)store(place, 42);  // @crash
}

static int descend(int depth) {
  volatile char frame[512] = {};
  return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void recover(int signal) { siglongjmp(recovery, 1); }

// As Python's faulthandler and Open MPI do.
static void raise_again(int number) {
  signal(number, SIG_DFL);
  raise(number);
}

// A wait that the kernel does not restart by itself.
static void* await_wakeup(void* unused) {
  int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, wakeup[0], &event);
  if (epoll_wait(poller, &event, 1, -1) != 1) perror("epoll_wait");
  return NULL;
}

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  pthread_t waiter, other;
  if (strcmp(scenario, "reaps") == 0) return wait(NULL) != -1;
  if (strcmp(scenario, "mapped-stack") == 0) {
    // Before there are threads, so that it lies next to the first one's descriptor.
    void* stack = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 1 << 16}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_ONSTACK | SA_NODEFER}, NULL);
    crash(NULL);
  }
  if (strcmp(scenario, "odd-memory") == 0) {
    segment = shmat(shmget(IPC_PRIVATE, 4096, 0600), NULL, 0);
    *segment = 1234, hidden[0] = 99;
    madvise(hidden, sizeof hidden, MADV_DONTDUMP);
    crash(NULL);
  }
  if (pipe(wakeup) < 0) return 1;
  pthread_create(&waiter, NULL, await_wakeup, NULL);
  if (strcmp(scenario, "crashes") == 0) {
    pthread_create(&other, NULL, crash, (void*)0x40);
    pthread_join(other, NULL);
  } else if (strcmp(scenario, "overflows") == 0) {
    descend(0);
  } else if (strcmp(scenario, "reraises") == 0) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_ONSTACK | SA_NODEFER}, NULL);
    crash((void*)0x40);  // @reraises
  } else if (strcmp(scenario, "recovers") == 0) {
    signal(SIGSEGV, recover);
    signal(SIGQUIT, SIG_IGN);
    for (volatile int i = 0; i < 100; i++) {
      if (!sigsetjmp(recovery, 1)) crash(NULL);
      pthread_kill(waiter, i % 2 ? SIGQUIT : SIGWINCH);
      dlclose(dlopen("libm.so.6", RTLD_NOW));
    }
  }
  puts("ready");
  fflush(stdout);
  getchar();  // @waits
  if (write(wakeup[1], "", 1) != 1 || !dlopen("libm.so.6", RTLD_NOW)) return 1;
  pthread_join(waiter, NULL);
  puts("unharmed");
  return 0;
}
