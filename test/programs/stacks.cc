// Threads with stacks that are hard to unwind or to name. All sleep, and then it says "ready". A line of input ends it,
// with status 0 if no wait has failed. With `stuck`, one more thread cannot be stopped until then.
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <thread>

extern "C" void call_back(void (*function)());

std::atomic<int> asleep, failures;
volatile int zero;

[[gnu::always_inline]] inline void Rest() {
  asleep++;
  while (!zero) pause();  // @rest
}

namespace solver {
template <typename T>
struct Grid {
  [[gnu::noinline]] void Exchange(T) {
    Rest();  // @exchange
    zero = zero;
  }
};
}  // namespace solver

[[gnu::noinline]] void Sleep() {
  Rest();
  zero = zero;
}

[[gnu::noinline]] void Handle(int) {
  Sleep();  // @handle
  zero = zero;
}

[[gnu::noinline]] void FaultOnOwnStack() {
  stack_t stack{malloc(1 << 16), 0, 1 << 16};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = Handle;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);
  *reinterpret_cast<volatile int*>(zero + 8l) = 1;  // @fault
  zero = zero;
}

[[gnu::noinline]] void Large() {
  volatile char array[1 << 20];
  array[zero] = 0;
  Sleep();  // @large
  zero = array[zero];
}

[[gnu::noinline]] void Descend(int depth) {
  depth ? Descend(depth - 1) : Sleep();
  zero = zero;
}

[[gnu::noinline]] void Poll() {
  epoll_event event;
  int poller = epoll_create1(0);
  asleep++;
  while (!zero) failures += epoll_wait(poller, &event, 1, -1) < 0;
}

[[gnu::noinline]] void Await() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  asleep++;
  while (!zero) failures += sigwaitinfo(&set, nullptr) < 0;
}

[[gnu::noinline]] void Stick() {
  if (vfork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    asleep++;
    pause();
  }
}

int main(int argc, char**) {
  std::thread threads[] = {std::thread([] { solver::Grid<double>().Exchange(1); }),
                           std::thread(FaultOnOwnStack),
                           std::thread(Large),
                           std::thread(Descend, 100),
                           std::thread(call_back, Sleep),
                           std::thread(Poll),
                           std::thread(Await),
                           std::thread(argc > 1 ? Stick : Sleep)};
  while (asleep < static_cast<int>(std::size(threads))) usleep(1000);
  puts("ready");
  fflush(stdout);
  getchar();
  _exit(failures);
}
