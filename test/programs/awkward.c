// Threads that make things hard for a debugger. Usage: awkward SCENARIO. Each says "ready", and then waits for a line.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long turns, handled, wrong, is_done, watched;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void crossed(void) { turns++; }

static void await_line(void) {
  char byte;
  while (read(0, &byte, 1) == 1 && byte != '\n') continue;
}

static void ready(void) {
  puts("ready");
  await_line();
}

// For a debugger to call.
int slow_call(void) {
  pthread_mutex_lock(&lock);
  puts("in the call");
  await_line();
  return pthread_mutex_unlock(&lock);
}

static char* guard;
static jmp_buf way_out;

static void lift_guard(int signal) {
  if (mprotect(guard, 1, PROT_WRITE) || wrong++) _exit(9);
}

// Its fault is one that the program mends, or with `crashes` one that it would die of.
int faulting_call(int crashes) {
  guard = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, lift_guard);
  slow_call();
  if (crashes) *(volatile char*)8 = 1;
  pthread_mutex_lock(&lock);
  *guard = 1;
  wrong--;
  return pthread_mutex_unlock(&lock);
}

void leaving_call(void) {
  slow_call();
  longjmp(way_out, 1);
}

static void count(int signal) { handled++; }

void handler(int signal, siginfo_t* info, void* context) {
  wrong += info->si_code != SI_QUEUE || info->si_value.sival_int != handled++;
}

static void* healthy(void* unused) {
  pthread_setname_np(pthread_self(), "healthy");
  while (!is_done) usleep(1000);
  return unused;
}

static void* spin(void* unused) {
  while (!is_done) crossed();  // @spin
  return unused;
}

static int set_done(void* unused) { return !(is_done = 1); }

// The kernel writes a new thread's id before that thread can stop, and here has to wait for the page.
static void start_slow_thread(void) {
  static char stack[1 << 16];
  int faults = syscall(SYS_userfaultfd, 0);
  void* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct uffdio_register range = {{(long)page, 4096}, UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(faults, UFFDIO_REGISTER, &range)) _exit(9);
  clone(set_done, stack + sizeof stack, CLONE_VM | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_SETTID,
        NULL, NULL, NULL, page);
  close(faults);
  while (!is_done) usleep(1000);
}

static int is(const char* scenario, const char* name) { return strcmp(scenario, name) == 0; }

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  pthread_t thread;
  setlinebuf(stdout);
  signal(SIGINT, count);
  sigaction(SIGRTMIN + 2, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  pthread_create(&thread, NULL, is(scenario, "queue") || is(scenario, "libc") ? spin : healthy, NULL);
  if (is(scenario, "stuck")) {
    if (vfork() == 0) {
      dprintf(1, "ready\n");
      await_line();
      crossed();
      _exit(0);
    }
    int status;
    wait(&status);
    wrong += status;
  } else if (setjmp(way_out) == 0) {
    ready();
  } else {
    memset(__builtin_alloca(1 << 16), 1, 1 << 16);
    await_line();
  }

  for (int value = 0; is(scenario, "queue") && value < 2000; value++) {
    pthread_sigqueue(thread, SIGRTMIN + 2, (union sigval){value});
    while (value % 4 == 3 && handled <= value) sched_yield();
  }
  if (is(scenario, "one-signal")) pthread_sigqueue(pthread_self(), SIGRTMIN + 2, (union sigval){0});
  for (int i = 0; is(scenario, "libc") && i < 100; i++) wrong += setgid(getgid());
  if (is(scenario, "slow-thread")) start_slow_thread();
  if (is(scenario, "trap")) __asm__("own_trap: int3");
  if (is(scenario, "ranks")) {
    pid_t child = fork();
    if (child == 0) await_line();
    if (child == 0) _exit(0);
    crossed();
    waitpid(child, NULL, 0);
  }
  watched = 1;
  crossed();
  is_done = 1;
  if (is(scenario, "libc")) pthread_cancel(thread);
  pthread_join(thread, NULL);
  printf("%ld handled, %ld wrong, lock %s\n", handled, wrong, pthread_mutex_trylock(&lock) ? "held" : "free");
  return 0;
}
