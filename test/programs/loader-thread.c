// One thread loads modules while another passes a line. Usage: loader-thread KERNEL-FILE COUNT
#include <mockaccel.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int is_done;
int passes;

static void* load(void* arguments) {
  char** argv = arguments;
  for (int left = atoi(argv[2]); left > 0; left--) ma_module_load(argv[1]);
  __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
  return NULL;
}

int main(int argc, char** argv) {
  pthread_t loader;
  pthread_create(&loader, NULL, load, argv);
  while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) {
    passes++;  // @pass
    usleep(1000);
  }
  pthread_join(loader, NULL);
  return 0;  // @end
}
