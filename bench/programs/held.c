// 17 threads, of which one watches the clock. For each byte of input it prints the longest gap since the last, in ms.
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static _Atomic double longest;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void* watch(void* unused) {
  for (double last = now();; usleep(100)) {
    double time = now();
    if (time - last > longest) longest = time - last;
    last = time;
  }
  return unused;
}

static void* rest(void* unused) {
  pause();
  return unused;
}

int main(void) {
  pthread_t thread;
  for (int i = 0; i < 16; i++) pthread_create(&thread, NULL, i < 15 ? rest : watch, NULL);
  do {
    printf("%f\n", longest);
    fflush(stdout);
    longest = 0;
  } while (getchar() != EOF);
}
