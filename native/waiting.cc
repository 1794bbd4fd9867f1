// Short waits for a stop or a packet, which mostly come sooner than the event loop could be woken for them.
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "host_addon.h"
#include "spin.h"

using namespace addon;
using namespace std::chrono;
using namespace std::chrono_literals;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// Interrupts a blocking wait every millisecond. A timeout for each wait would cost as much as the stop that it waits
// for. The signal is blocked at all other times, and then its handler does not wind the timer again.
class Ticks {
 public:
  // Null if a limit on pending signals denies us the timer.
  static const Ticks* Get() {
    static Ticks ticks;
    return ticks.exists_ ? &ticks : nullptr;
  }

  void Allow(bool on) const { pthread_sigmask(on ? SIG_UNBLOCK : SIG_BLOCK, &signal_, nullptr); }

 private:
  Ticks() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGURG);
    Allow(false);
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();
    struct sigaction action = {};
    action.sa_handler = Wind;
    exists_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0 && sigaction(SIGURG, &action, nullptr) == 0;
    if (exists_) Wind(0);
  }

  static void Wind(int) {
    itimerspec once{{}, {0, nanoseconds(1ms).count()}};
    timer_settime(timer_, 0, &once, nullptr);
  }

  static inline timer_t timer_;
  sigset_t signal_;
  bool exists_;
};

// `test` is told whether it may block.
template <typename Test>
bool WaitUntil(Test test, microseconds spin, microseconds timeout) {
  if (timeout == 0us) return test(false);
  auto deadline = steady_clock::now() + timeout;
  if (SpinUntil([&] { return test(false); }, std::min(spin, timeout))) return true;
  const Ticks* ticks = Ticks::Get();
  bool is_done;
  if (ticks) ticks->Allow(true);
  while (!(is_done = test(ticks != nullptr)) && steady_clock::now() < deadline) {
    if (!ticks) usleep(spin.count());
  }
  if (ticks) ticks->Allow(false);
  return is_done;
}

// Node's handler of SIGCHLD, with SA_NOCLDSTOP while the caller looks for every change by itself.
struct sigaction child_action;

// A thread's exit raises SIGCHLD even then, and handling that costs as much as the exit. So after a ptrace event,
// such as a birth, the signal is dropped, but only inside a wait for any thread: while scripts run, Node may be waiting
// for a child of its own.
class MutedExits {
 public:
  explicit MutedExits(bool is_wanted) : is_muted_(is_wanted && (child_action.sa_flags & SA_NOCLDSTOP)) {
    if (is_muted_) signal(SIGCHLD, SIG_DFL);
  }
  ~MutedExits() {
    if (is_muted_) sigaction(SIGCHLD, &child_action, nullptr);
  }

 private:
  const bool is_muted_;
};

// __WNOTHREAD leaves alone the children of other threads, such as a vendor library's.
Value Wait(const CallbackInfo& info) {
  pid_t tid = Int(info[0]), result;
  int* status = info[2].As<Napi::Int32Array>().Data();
  auto has_changed = [&](bool may_block) {
    result = waitpid(tid, status, __WALL | __WNOTHREAD | (may_block ? 0 : WNOHANG));
    return result > 0 || (result < 0 && errno != EINTR);
  };
  static bool expects_exit;
  MutedExits muted(expects_exit && tid < 0);
  if (!WaitUntil(has_changed, 100us, microseconds(Word(info[1])))) return Result(info, 0);
  if (result > 0) expects_exit = WIFSTOPPED(*status) && *status >> 16 != 0;
  return Result(info, result);
}

Value ReceiveSoon(const CallbackInfo& info) {
  static char bytes[1 << 16];
  pollfd input{Int(info[0]), POLLIN, 0};
  auto has_come = [&](bool may_block) { return poll(&input, 1, may_block ? -1 : 0) > 0; };
  ssize_t count = WaitUntil(has_come, 300us, microseconds(Word(info[1]))) ? read(input.fd, bytes, sizeof bytes) : 0;
  napi_value text;
  napi_create_string_latin1(info.Env(), bytes, std::max<ssize_t>(count, 0), &text);
  return Value(info.Env(), text);
}

// Exits still raise SIGCHLD: without it, Node would wait for ever for a tool that a plugin runs.
Value HearStops(const CallbackInfo& info) {
  auto& action = child_action;
  if (!action.sa_handler) sigaction(SIGCHLD, nullptr, &action);
  action.sa_flags = info[0].ToBoolean() ? action.sa_flags & ~SA_NOCLDSTOP : action.sa_flags | SA_NOCLDSTOP;
  return Result(info, sigaction(SIGCHLD, &action, nullptr));
}

}  // namespace

void ExportWaiting(Napi::Object exports) {
  Export<Wait>(exports, "wait");
  Export<ReceiveSoon>(exports, "receiveSoon");
  Export<HearStops>(exports, "hearStops");
}
