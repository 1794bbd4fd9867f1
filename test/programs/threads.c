// Programs whose threads race with the debugger. Usage: threads SCENARIO [COUNT]
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int count;
static atomic_int calls, handled, is_done;
static pthread_t threads[4096];
static pthread_barrier_t present;

__attribute__((noinline)) void crossed(void) { calls++; }
__attribute__((noinline)) void ready(void) { __asm__ volatile(""); }

static void start(int first, int end, void* (*body)(void*)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 16);
  for (int i = first; i < end; i++) pthread_create(&threads[i], &attributes, body, NULL);
}

static void join(int first, int end) {
  for (int i = first; i < end; i++) pthread_join(threads[i], NULL);
}

static void announce(void) {
  puts("ready");
  fflush(stdout);
  ready();
}

static void* cross(void* unused) {
  for (int i = 0; i < count; i++) crossed();
  return unused;
}

static void* keep_crossing(void* unused) {
  pthread_barrier_wait(&present);
  for (int round = 1;; round++) {
    crossed();
    if (round == 3) handled++;
    if (round > 3) usleep(200);
  }
  return unused;
}

static void* rest(void* unused) {
  for (;;) pause();
  return unused;
}

static void* nothing(void* unused) { return unused; }

static void* churn(void* unused) {
  for (pthread_t thread; !is_done;) {
    if (pthread_create(&thread, NULL, nothing, NULL) == 0) pthread_join(thread, NULL);
  }
  return unused;
}

// Each thread starts its successor and ends.
static void* relay(void* unused) {
  pthread_detach(pthread_self());
  for (pthread_t next; pthread_create(&next, NULL, relay, NULL) != 0;) continue;
  return unused;
}

static void* keep_vforking(void* unused) {
  for (int i = 0; i < count / 8; i++) {
    int status;
    pid_t child = vfork();
    if (child == 0) {
      ready();
      _exit(0);
    }
    if (waitpid(child, &status, 0) != child || status != 0) abort();
  }
  return unused;
}

static void* outlive_leader(void* leader) {
  pthread_join((pthread_t)leader, NULL);
  crossed();
  exit(7);
}

static void* execute(void* unused) {
  execl("/proc/self/exe", "threads", "cross", "1", NULL);
  return unused;
}

static void on_signal(int signal) { handled++; }

static void* pester(void* victim) {
  for (int i = 0; i < count; i++) pthread_sigqueue((pthread_t)victim, SIGRTMIN + 2, (union sigval){0});
  return NULL;
}

static int is(const char* scenario, const char* name) { return strcmp(scenario, name) == 0; }

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  count = argc > 2 ? atoi(argv[2]) : 0;
  if (is(scenario, "gated")) {
    announce();
    getchar();
  }
  if (is(scenario, "cross") || is(scenario, "gated")) {
    start(0, 5, cross);
    join(0, 5);
  } else if (is(scenario, "rest") || is(scenario, "private")) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (is(scenario, "private")) prctl(PR_SET_DUMPABLE, 0);
    start(0, count, rest);
    announce();
    while (getchar() > 0) ready();
  } else if (is(scenario, "rounds")) {
    pthread_barrier_init(&present, NULL, count);
    start(0, count, keep_crossing);
    while (handled < count) usleep(1000);
    announce();
    getchar();
  } else if (is(scenario, "churn")) {
    start(0, 8, churn);
    announce();
    while (getchar() > 0) crossed();
    is_done = 1;
    join(0, 8);
  } else if (is(scenario, "relay")) {
    start(0, 3, relay);
    announce();
    getchar();
  } else if (is(scenario, "vfork")) {
    start(0, 8, keep_vforking);
    start(8, 9, cross);
    join(0, 9);
  } else if (is(scenario, "leader-exits")) {
    pthread_create(threads, NULL, outlive_leader, (void*)pthread_self());
    pthread_exit(NULL);
  } else if (is(scenario, "exec")) {
    start(0, 3, rest);
    start(3, 4, execute);
    join(0, 4);
  } else if (is(scenario, "signals")) {
    signal(SIGRTMIN + 2, on_signal);
    pthread_create(threads, NULL, pester, (void*)pthread_self());
    cross(NULL);
    join(0, 1);
    while (handled < count) continue;
  }
  printf("%d calls, %d signals\n", calls, handled);
  return 0;
}
