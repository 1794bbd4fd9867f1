// Prints its arguments, and starts a thread that leaves by a system call of its own.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

volatile int has_run;
pthread_t thread;
__thread int own = 5;

static void* work(void* ends_process) {
  has_run = 1;                // @working
  if (ends_process) exit(7);  // @exit
  __asm__("mov $60, %eax; xor %edi, %edi\n leaving: syscall");
  return NULL;
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) printf("[%s]", argv[i]);
  puts("=");
  fflush(stdout);
  pthread_create(&thread, NULL, work, getenv("END"));  // @create
  pthread_join(thread, NULL);                          // @join
  return 0;                                            // @end
}
