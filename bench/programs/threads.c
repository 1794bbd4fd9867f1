// A job for `accel-server run` that makes one thread after another, and waits for each. Usage: threads COUNT ROUNDS
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void* work(void* rounds) {
  for (volatile long i = 0; i < (long)rounds; i++) continue;
  return NULL;
}

int main(int argc, char** argv) {
  long count = atol(argv[1]), done = 0;
  for (pthread_t thread; done < count && pthread_create(&thread, NULL, work, (void*)atol(argv[2])) == 0; done++)
    pthread_join(thread, NULL);
  printf("%ld done\n", done);
  return 0;
}
