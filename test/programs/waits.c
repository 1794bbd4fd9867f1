// Threads wait for ever in calls that a stop makes fail with EINTR. The first line ends the waits.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

static int poller;
static sigset_t awaited;

static void* in_epoll(void* unused) { return (void*)(long)epoll_wait(poller, &(struct epoll_event){0}, 1, -1); }

static void* in_sigwaitinfo(void* unused) { return (void*)(long)sigwaitinfo(&awaited, NULL); }

int main(void) {
  pthread_t threads[2];
  void* results[2];
  sigaddset(&awaited, SIGUSR1);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN});
  pthread_create(&threads[0], NULL, in_epoll, NULL);
  pthread_create(&threads[1], NULL, in_sigwaitinfo, NULL);
  dprintf(1, "ready\n");
  pthread_join(threads[0], &results[0]);
  pthread_kill(threads[1], SIGUSR1);
  pthread_join(threads[1], &results[1]);
  printf("epoll_wait %ld, sigwaitinfo %ld\n", (long)results[0], (long)results[1]);
}
