// One thread faults. The others exit with 0 as soon as they find the report of that in the working directory.
#include <glob.h>
#include <pthread.h>
#include <unistd.h>

static void* exit_after_report(void* unused) {
  for (glob_t found; glob("*.txt", 0, NULL, &found) != 0;) continue;
  _exit(0);
}

static void* crash(void* place) { return (void*)(long)*(volatile int*)place; }

int main(void) {
  pthread_t thread;
  for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, exit_after_report, NULL);
  pthread_create(&thread, NULL, crash, NULL);
  exit_after_report(NULL);
}
