// Two threads launch `fill` and check its result, until stdin ends. Usage: worker-host KERNEL-FILE
#include <mockaccel.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { THREADS = 64 };
static ma_module* module;
static atomic_int is_done, wrong;

__attribute__((noinline)) void check(const int* data) {
  for (int i = 0; i < THREADS; i++) wrong += data[1 + i] != i;
}

static void* work(void* unused) {
  int* data = ma_alloc((THREADS + 1) * sizeof *data);
  while (!is_done) {
    for (int i = 0; i <= THREADS; i++) data[i] = -1;
    wrong += ma_launch(module, "fill", (ma_dim3){2, 1, 1}, (ma_dim3){THREADS / 2, 1, 1}, &data, sizeof data) != 0;
    wrong += ma_synchronize() != 0;
    check(data);
  }
  return unused;
}

int main(int argc, char** argv) {
  module = ma_module_load(argv[argc - 1]);
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, work, NULL);
  puts("ready");
  fflush(stdout);
  while (getchar() > 0) continue;
  is_done = 1;
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  printf("%d wrong\n", wrong);
  return 0;
}
