// A process with memory of every kind that a dump must tell apart. It says "ready", and ends at a line on stdin.
// Usage: dumped [MEBIBYTES of heap that nothing points to]
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef SPARSE_MIB
#define SPARSE_MIB 4096ul
#endif

enum { PAGE = 4096, MIB = 1 << 20 };

struct node {
  struct node* next;
  int value;
  char padding[200 << 10];
};

int initialized = 1, zeroed[1 << 20];
__thread int own = 5;
// Inverted, so that they are no pointers.
uintptr_t unreferenced, sparse, secret, shared;
static pthread_barrier_t started;

static void* work(void* argument) {
  own = 100 + (int)(intptr_t)argument;
  pthread_setname_np(pthread_self(), own == 101 ? "first" : "zwöte");
  pthread_barrier_wait(&started);
  for (;;) pause();
}

static char* map(size_t size, int sharing) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void prepare(size_t heap) {
  char* bytes = memset(malloc(heap), 7, heap);
  unreferenced = ~(uintptr_t)(bytes + heap / 2);
  bytes = map(SPARSE_MIB * MIB, MAP_PRIVATE);
  madvise(bytes, SPARSE_MIB * MIB, MADV_NOHUGEPAGE);
  bytes[SPARSE_MIB / 2 * MIB] = 8;
  sparse = ~(uintptr_t)(bytes + SPARSE_MIB / 2 * MIB);
  bytes = strcpy(map(PAGE, MAP_PRIVATE), "pass");
  madvise(strcat(bytes, "word"), PAGE, MADV_DONTDUMP);
  secret = ~(uintptr_t)bytes;
  bytes = map(256 * MIB, MAP_SHARED);
  bytes[128 * MIB] = 9;
  shared = ~(uintptr_t)(bytes + 128 * MIB);
}

static int await(struct node* list, const char* hidden) {
  int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
  puts("ready");
  fflush(stdout);
  return epoll_wait(poller, &event, 1, -1) == 1 && list->next->next->value == 33 && hidden[0] == 'p';  // @await
}

int main(int argc, char** argv) {
  struct node* list = NULL;
  for (int value = 33; value > 0; value -= 11) {
    struct node* node = malloc(sizeof *node);
    node->next = list, node->value = value, list = node;
  }
  prepare((argc > 1 ? atol(argv[1]) : 16) * MIB);
  initialized = 2, zeroed[999999] = 3;
  pthread_barrier_init(&started, NULL, 3);
  for (intptr_t i = 1; i <= 2; i++) pthread_create(&(pthread_t){0}, NULL, work, (void*)i);
  pthread_barrier_wait(&started);
  puts(await(list, (char*)~secret) ? "unharmed" : "harmed");  // @main
  return 0;
}
