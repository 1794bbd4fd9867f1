// The work of the benchmark. Usage: work SCENARIO COUNT [DIRECTORY]. It calls begin(), works, and calls end(result).
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long count;
volatile long watched, handled;
unsigned char* buffer;
static pthread_barrier_t started;

void begin(void) {}

void end(long result) {
  handled = 0;
  (void)result;
}

void visit(long index) {
  long next = index + 1;
  watched = next;
}

static void on_signal(int signal) { handled += signal == SIGUSR1; }
static void* nothing(void* unused) { return unused; }

static void* rest(void* unused) {
  pthread_barrier_wait(&started);
  for (;;) pause();
  return unused;
}

static void start_resting_threads(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 16);
  pthread_barrier_init(&started, NULL, count + 1);
  pthread_t thread;
  for (long i = 0; i < count; i++) pthread_create(&thread, &attributes, rest, NULL);
  pthread_barrier_wait(&started);
}

long loop(long rounds) {
  long sum = 0;
  for (long i = 0; i < rounds; i++) sum += i & 1 ? 1 : 3;
  return sum / 2;
}

static int is(const char* scenario, const char* name) { return strcmp(scenario, name) == 0; }

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  count = atol(argv[2]);
  long result = 0;
  if (is(scenario, "resting") || is(scenario, "asleep")) start_resting_threads();
  if (is(scenario, "memory")) {
    buffer = malloc(count);
    for (long i = 0; i < count; i++) buffer[i] = i * 2654435761u >> 11;
  }
  signal(SIGUSR1, on_signal);
  begin();
  if (is(scenario, "asleep")) sleep(4);
  if (is(scenario, "loop")) result = loop(count);
  if (is(scenario, "visits") || is(scenario, "resting")) {
    for (; result < count; result++) visit(result);
  }
  if (is(scenario, "start")) start_resting_threads();
  for (pthread_t thread; is(scenario, "churn") && result < count; result++) {
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
  }
  for (; is(scenario, "signals") && handled < count; result = handled) raise(SIGUSR1);
  for (long i = 0; is(scenario, "dlopen") && argc > 3 && i < count; i++) {
    char path[4096];
    snprintf(path, sizeof path, "%s/libpart%ld.so", argv[3], i);
    result += dlopen(path, RTLD_NOW) != NULL;
  }
  end(result);
  return 0;
}
