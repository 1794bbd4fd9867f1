// Jobs that are in the middle of something when they open a library. Usage: restless SCENARIO LIBRARY [ARG...]
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KINDS = 4, ROUNDS = 10 };
static atomic_int rounds[KINDS], is_over;
// A child must not inherit the loader's lock.
static pthread_mutex_t loader = PTHREAD_MUTEX_INITIALIZER;

static void* load(void* unused) {
  pthread_mutex_lock(&loader);
  assert(dlclose(dlopen("libm.so.6", RTLD_NOW)) == 0);
  pthread_mutex_unlock(&loader);
  return NULL;
}

static void reap(pid_t child) {
  int status;
  assert(waitpid(child, &status, 0) == child && status == 0);
}

static void* churn(void* argument) {
  for (long kind = (long)argument; !is_over; rounds[kind]++) {
    pthread_t thread;
    pid_t child = 0;
    if (kind == 0) assert(pthread_create(&thread, NULL, load, NULL) == 0 && pthread_join(thread, NULL) == 0);
    if (kind == 1) assert(posix_spawnp(&child, "true", NULL, NULL, (char*[]){"true", NULL}, NULL) == 0);
    if (kind >= 2) {
      pthread_mutex_lock(&loader);
      child = fork();
      pthread_mutex_unlock(&loader);
      if (child == 0 && kind == 2) _exit(load(NULL) != NULL);
      if (child == 0) _exit(execlp("true", "true", NULL));
    }
    if (child) reap(child);
  }
  return NULL;
}

static void await_rounds(void) {
  for (int kind = 0; kind < KINDS; kind++) {
    for (int goal = rounds[kind] + ROUNDS; rounds[kind] < goal;) usleep(100);
  }
}

static void pause_for_test(void) {
  puts("ready");
  fflush(stdout);
  getchar();
}

// With every signal blocked, as a library's helper threads have it.
static void* call_main(void* arguments) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  char** argv = arguments;
  void* library =
      strcmp(argv[-1], "isolates") == 0 ? dlmopen(LM_ID_NEWLM, argv[0], RTLD_NOW) : dlopen(argv[0], RTLD_NOW);
  int (*its_main)(int, char**) = dlsym(library, "main");
  exit(its_main(0, argv));
}

static volatile sig_atomic_t traps;
static void count_trap(int number) { traps++; }

// With SIGTRAP blocked and handled, and then ignored.
static void load_guarded(const char* library) {
  sigset_t all, mask;
  sigfillset(&all);
  signal(SIGTRAP, count_trap);
  sigprocmask(SIG_BLOCK, &all, NULL);
  assert(dlopen(library, RTLD_NOW));
  load(NULL);
  sigprocmask(SIG_UNBLOCK, &all, &mask);
  assert(sigismember(&mask, SIGTRAP) && raise(SIGTRAP) == 0 && traps--);
  signal(SIGTRAP, SIG_IGN);
  load(NULL);
  raise(SIGTRAP);
}

int main(int argc, char** argv) {
  pthread_t threads[KINDS];
  if (strcmp(argv[1], "churns") == 0) {
    for (long kind = 0; kind < KINDS; kind++) pthread_create(&threads[kind], NULL, churn, (void*)kind);
    await_rounds();
    pause_for_test();
    pthread_mutex_lock(&loader);
    assert(dlopen(argv[2], RTLD_NOW));
    pthread_mutex_unlock(&loader);
    await_rounds();
    is_over = 1;
    for (int kind = 0; kind < KINDS; kind++) pthread_join(threads[kind], NULL);
  } else if (strcmp(argv[1], "guards") == 0) {
    load_guarded("libc.so.6");
    load_guarded(argv[2]);
    pid_t child = fork();
    load_guarded(argv[2]);
    if (child == 0) _exit(0);
    reap(child);
  } else if (strcmp(argv[1], "hides") == 0) {
    // As ssh-agent does.
    prctl(PR_SET_DUMPABLE, 0);
    pid_t child = fork();
    if (child == 0) _exit(load(NULL) || !dlopen(argv[2], RTLD_NOW) || load(NULL) || prctl(PR_GET_DUMPABLE));
    reap(child);
    load(NULL);
  } else {
    load(NULL);
    pthread_create(threads, NULL, call_main, argv + 2);
    pthread_join(*threads, NULL);
  }
  puts("unharmed");
  return 0;
}
