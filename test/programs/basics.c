// Usage: basics [LIBRARY]. Exits with 3.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

__thread int own = 5;
int counter;
volatile sig_atomic_t caught;

int add(int a, int b) {
  return a + b;  // @add
}

static void catch (int signal) { caught = signal; }

static void* worker(void* argument) {
  pthread_setname_np(pthread_self(), "w<&\"'>#$*}\001\xc3\xa9");
  own = 6;
  counter = 100;  // @worker
  return argument;
}

int main(int argc, char** argv) {
  signal(SIGUSR1, catch);
  for (int i = 0; i < 10; i++) counter = add(counter, i);  // @loop
  raise(SIGUSR1);                                          // @raise
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);
  if (argc > 1) ((int (*)(int))dlsym(dlopen(argv[1], RTLD_NOW), "library_function"))(2);
  printf("counter %d, caught %d\n", counter, caught);
  return 3;
}
