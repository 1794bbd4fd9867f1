// Four threads call HIP at once, from one place, and the last call of each fails. Usage: many-calls COUNT
#include <pthread.h>
#include <stdlib.h>

void* __hipRegisterFatBinary(const void* wrapper);
int hipSetDevice(int device);

static void* call(void* count) {
  for (int left = atoi(count); left > 0; left--) hipSetDevice(left == 1);
  return NULL;
}

int main(int argc, char** argv) {
  __hipRegisterFatBinary(argv);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, call, argv[1]);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
