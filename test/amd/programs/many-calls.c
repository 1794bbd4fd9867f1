// Four threads call HIP at once, from one place, and every tenth call fails. Usage: many-calls COUNT
#include <pthread.h>
#include <stdlib.h>

void* __hipRegisterFatBinary(const void* wrapper);
int hipSetDevice(int device);

static void* call(void* count) {
  for (int i = 0; i < atoi(count); i++) hipSetDevice(i % 10 == 0);
  return NULL;
}

int main(int argc, char** argv) {
  __hipRegisterFatBinary(argv);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, call, argv[1]);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
