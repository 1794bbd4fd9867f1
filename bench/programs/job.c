// Jobs that `accel-server run` must not slow down. Usage: job launches COUNT KERNEL-FILE, or job threads COUNT ROUNDS
#include <mockaccel.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* work(void* rounds) {
  for (volatile long i = 0; i < (long)rounds; i++) continue;
  return NULL;
}

int main(int argc, char** argv) {
  long count = atol(argv[2]), done = 0;
  if (strcmp(argv[1], "launches") == 0) {
    ma_module* module = ma_module_load(argv[3]);
    int* data = ma_alloc(33 * sizeof *data);
    ma_dim3 grid = {1, 1, 1}, block = {32, 1, 1};
    while (done < count && ma_launch(module, "fill", grid, block, &data, sizeof data) == 0) done++;
    if (ma_synchronize()) return 1;
  } else {
    for (pthread_t thread; done < count && pthread_create(&thread, NULL, work, (void*)atol(argv[3])) == 0; done++)
      pthread_join(thread, NULL);
  }
  printf("%ld done\n", done);
  return 0;
}
