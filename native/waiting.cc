// Short waits for a stop or a packet, which mostly come sooner than the event loop could be woken for them.
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "host_addon.h"

using namespace addon;
using namespace std::chrono;
using namespace std::chrono_literals;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// Waking a sleeping core costs more than most stops and packets take to arrive, so this yields the core instead of
// sleeping. Beside a busy process a yield loses a whole time slice, so each such loss brings a longer rest from
// spinning.
template <typename Test>
bool SpinUntil(Test test, microseconds limit) {
  constexpr microseconds kLostSlice = 1ms, kShortestRest = 5ms, kLongestRest = 1s, kSoonAfter = 10ms;
  static steady_clock::time_point rests_until;
  static microseconds rest;
  for (auto start = steady_clock::now(), now = start; !test();) {
    if (now - start >= limit || now < rests_until) return false;
    sched_yield();
    auto before = std::exchange(now, steady_clock::now());
    if (now - before < kLostSlice) continue;
    rest = before - rests_until < kSoonAfter ? std::min(4 * rest, kLongestRest) : kShortestRest;
    rests_until = now + rest;
  }
  return true;
}

timespec Timespec(microseconds time) { return {time / 1s, (time % 1s) / 1ns}; }

// Interrupts this thread's system calls, again and again in case the first comes too early. Zero turns it off.
bool SetAlarm(microseconds period) {
  static timer_t timer;
  static const bool exists = [] {
    struct sigaction action = {};
    action.sa_handler = [](int) {};
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();
    return sigaction(SIGURG, &action, nullptr) == 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
  }();
  itimerspec times{Timespec(period), Timespec(period)};
  return exists && timer_settime(timer, 0, &times, nullptr) == 0;
}

// __WNOTHREAD leaves alone the children of other threads, such as a vendor library's.
Value Wait(const CallbackInfo& info) {
  constexpr microseconds kSpin = 100us;
  pid_t tid = Int(info[0]), result;
  microseconds timeout(Word(info[1]));
  int* status = info[2].As<Napi::Int32Array>().Data();
  auto has_changed = [&](int flags = WNOHANG) {
    result = waitpid(tid, status, __WALL | __WNOTHREAD | flags);
    if (result < 0 && errno == EINTR) result = 0;
    return result != 0;
  };
  auto deadline = steady_clock::now() + timeout;
  if (SpinUntil(has_changed, std::min(timeout, kSpin)) || timeout == 0us) return Result(info, result);
  // A limit on pending signals can deny us the timer.
  bool can_block = SetAlarm(timeout);
  while (!has_changed(can_block ? 0 : WNOHANG) && steady_clock::now() < deadline) {
    if (!can_block) usleep(kSpin.count());
  }
  Value outcome = Result(info, result);
  SetAlarm(0us);
  return outcome;
}

Value ReceiveSoon(const CallbackInfo& info) {
  constexpr microseconds kSpin = 300us;
  int socket = Int(info[0]);
  Bytes into = View(info[1]);
  timespec timeout = Timespec(microseconds(Word(info[2])));
  pollfd input{socket, POLLIN, 0};
  bool has_come = SpinUntil([&] { return poll(&input, 1, 0) > 0; }, kSpin) || ppoll(&input, 1, &timeout, nullptr) > 0;
  return Result(info, has_come ? recv(socket, into.data, into.size, MSG_DONTWAIT) : 0);
}

// By default SIGCHLD is dropped at once, and children can still be waited for.
Value HearChildren(const CallbackInfo& info) {
  static struct sigaction handled, dropped;
  bool hears = info[0].ToBoolean();
  return Result(info, hears ? sigaction(SIGCHLD, &handled, nullptr) : sigaction(SIGCHLD, &dropped, &handled));
}

}  // namespace

void ExportWaiting(Napi::Object exports) {
  Export<Wait>(exports, "wait");
  Export<ReceiveSoon>(exports, "receiveSoon");
  Export<HearChildren>(exports, "hearChildren");
}
