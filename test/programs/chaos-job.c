// Each thread sums 3i + 1 over i = 0, 1, ... in a way of its own, until stdin ends. A line of input makes it say when
// every one has got further. Usage: chaos-job LIBRARY KERNEL-FILE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <mockaccel.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, LANES = 4, TRAP = 0xcc, CODE_OFFSET = 64 };
static const char *library_path, *module_path;
static ma_module* module;
static atomic_int is_done, timer_ticks, wrong_signals;
static pthread_t plain_thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long last_received = -1;
long* device_data;
unsigned char* jit_page;
volatile long watched;

// For conditions that call a function. It takes a lock, which a call that is cut short would keep.
int never(long i) {
  pthread_mutex_lock(&lock);
  usleep(200);
  pthread_mutex_unlock(&lock);
  return i < 0;
}

long term(long i) {
  long result = 3 * i;  // @term
  return result + 1;
}

static long plainly(long i) {
  watched = i;
  return term(i);  // @call
}

static void* in_thread(void* i) { return (void*)term((long)i); }

static long by_thread(long i) {
  pthread_t thread;
  void* result;
  pthread_create(&thread, NULL, in_thread, (void*)i);
  pthread_join(thread, &result);
  pthread_mutex_lock(&lock);
  pthread_mutex_unlock(&lock);
  return (long)result;
}

static long by_fork(long i) {
  pid_t child = fork();
  if (child == 0) _exit(term(i) & 0xff);
  int status;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return WIFEXITED(status) ? (3 * i + 1) & ~0xffl | WEXITSTATUS(status) : -1;
}

// Data then takes the library's place. Every other time, each of its bytes looks like a breakpoint.
static long by_library(long i) {
  void* library = dlopen(library_path, RTLD_NOW);
  long (*function)(long) = dlsym(library, "in_library");
  long result = 0;
  for (int repeat = 0; repeat < 16; repeat++) result += function(i);
  dlclose(library);
  void* place = (void*)((long)function & -PAGE);
  unsigned char* data = mmap(place, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int filler = i % 2 ? TRAP : 0x11;
  memset(data, filler, PAGE);
  usleep(2000);
  for (int at = 0; at < PAGE; at++) result += 16 * (data[at] != filler);
  munmap(data, PAGE);
  return result / 16;
}

static long by_new_code(long i) {
  unsigned char wide[] = {0x48, 0xc7, 0xc0, 0, 0, 0, 0, 0xc3};  // mov $N, %rax; ret
  unsigned char narrow[] = {0xb8, 0, 0, 0, 0, 0xc3};            // mov $N, %eax; ret
  int value = 3 * i + 1;
  memcpy(wide + 3, &value, sizeof value);
  memcpy(narrow + 1, &value, sizeof value);
  unsigned char* code = jit_page + CODE_OFFSET;
  memcpy(code, i % 2 ? wide : narrow, i % 2 ? sizeof wide : sizeof narrow);
  usleep(500);
  long result = ((long (*)(void))code)();
  // Not traps, which gdb would take for a permanent breakpoint, and skip a byte there ever after.
  memset(code, 0, sizeof wide);
  return result;
}

static long by_kernel(long i) {
  if (i % 16 == 15) {
    ma_module_unload(module);
    module = ma_module_load(module_path);
  }
  device_data[0] = i;
  if (ma_launch(module, "on_device", (ma_dim3){1, 1, 1}, (ma_dim3){LANES, 1, 1}, &device_data, sizeof device_data) ||
      ma_synchronize()) {
    return -1;
  }
  long sum = 0;
  for (int lane = 0; lane < LANES; lane++) sum += device_data[1 + lane];
  return sum / LANES;
}

static void on_queued(int signal, siginfo_t* info, void* context) {
  long value = (long)info->si_value.sival_ptr;
  wrong_signals += info->si_code != SI_QUEUE || info->si_pid != getpid() || value != last_received + 1;
  last_received = value;
}

static void on_timer(int signal, siginfo_t* info, void* context) {
  wrong_signals += info->si_code != SI_TIMER || info->si_value.sival_ptr != &timer_ticks;
  timer_ticks++;
}

// Two at once, which must come in order.
static long by_signal(long i) {
  for (long value = 2 * i; value < 2 * i + 2; value++) {
    pthread_sigqueue(plain_thread, SIGRTMIN + 2, (union sigval){.sival_ptr = (void*)value});
  }
  while (last_received < 2 * i + 1) usleep(1000);
  return 3 * (last_received / 2) + 1;
}

static struct {
  const char* name;
  long (*compute)(long);
  int rest_microseconds;
  atomic_long count;
  long sum;
  pthread_t thread;
} ways[] = {{"plain", plainly, 300},        {"thread", by_thread, 5000}, {"fork", by_fork, 20000},
            {"library", by_library, 20000}, {"code", by_new_code, 1000}, {"kernel", by_kernel, 3000},
            {"signal", by_signal, 3000}};
enum { WAYS = sizeof ways / sizeof *ways };

// The first takes the last one's signals, so it ends after that.
static void* work(void* index) {
  __auto_type way = &ways[(long)index];
  for (; is_done <= (way == ways); way->count++) {
    way->sum += way->compute(way->count);
    usleep(way->rest_microseconds);
  }
  return NULL;
}

static void await_progress(void) {
  for (int i = 0; i < WAYS; i++) {
    for (long seen = ways[i].count; ways[i].count < seen + 2;) usleep(1000);
  }
  for (int seen = timer_ticks; timer_ticks == seen;) usleep(1000);
}

int main(int argc, char** argv) {
  setlinebuf(stdout);
  library_path = argv[1];
  module_path = argv[2];
  module = ma_module_load(module_path);
  device_data = ma_alloc((1 + LANES) * sizeof *device_data);
  jit_page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGRTMIN + 2, &(struct sigaction){.sa_sigaction = on_queued, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  sigaction(SIGRTMIN + 3, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN + 3};
  event.sigev_value.sival_ptr = &timer_ticks;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){{0, 5000000}, {0, 5000000}}, NULL);
  for (long i = 0; i < WAYS; i++) {
    pthread_create(&ways[i].thread, NULL, work, (void*)i);
    plain_thread = ways[0].thread;
  }
  await_progress();
  printf("ready: code at %p, device data at %p\n", jit_page + CODE_OFFSET, device_data + 1);
  while (getchar() > 0) {
    await_progress();
    puts("progress");
  }
  is_done = 1;
  for (int i = WAYS - 1; i >= 0; i--) {
    if (i == 0) is_done = 2;
    pthread_join(ways[i].thread, NULL);
    printf("%s: %ld terms make %ld\n", ways[i].name, ways[i].count, ways[i].sum);
  }
  printf("%d wrong signals\n", wrong_signals + (last_received != 2 * ways[WAYS - 1].count - 1));
  return 0;
}
