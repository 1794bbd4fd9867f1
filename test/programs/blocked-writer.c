// A thread blocks in the middle of one write. The first line has the pipe drained.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static char bytes[1 << 20];
static int ends[2];

static void* writer(void* unused) {
  long count = write(ends[1], bytes, sizeof bytes);
  close(ends[1]);
  return (void*)count;
}

int main(void) {
  pthread_t thread;
  void* written;
  long received = 0;
  if (pipe(ends) < 0) return 1;
  pthread_create(&thread, NULL, writer, NULL);
  dprintf(1, "ready\n");
  getchar();
  for (long count; (count = read(*ends, bytes, sizeof bytes)) > 0;) received += count;
  pthread_join(thread, &written);
  printf("wrote %ld, read %ld\n", (long)written, received);
}
