#include "guardian.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "shared_memory.h"
#include "time_limit.h"

namespace sentry {
namespace {

// Ticks are counted, since a batch system may suspend us all for any length of time.
constexpr timespec kTick{0, 100'000'000};
// A start from a busy network file system is slow.
constexpr int kTicksToStart = 600;
// Under a limit on threads, Node waits for ever for those that it could not make.
constexpr int kTicksOfDeadlock = 20;

// In nanoseconds, of all its threads.
long ProcessorTime(pid_t pid) {
  clockid_t clock;
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

bool Guardian::Start(const Processes& processes) {
  if (!(orders_ = MapShared<Orders>())) return false;
  pid_t tracer = getpid();
  // It has our descriptors as they come and go. Without an exit signal it is left out of our waits.
  pid_ = static_cast<pid_t>(syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0));
  if (pid_ != 0) return pid_ > 0;
  prctl(PR_SET_NAME, "accel-guardian");
  AwaitEndOf(tracer);
  processes.LiftTraps();
  if (!orders_->expects_watcher) _exit(0);
  fputs("accel-server: the job runs unwatched: its watcher could not start\n", stderr);
  close(STDERR_FILENO);
  if (orders_->deadline) KeepTimeLimit(processes, orders_->job, orders_->deadline);
  _exit(0);
}

void Guardian::ExpectWatcher(pid_t job, double deadline) const {
  orders_->job = job;
  orders_->deadline = deadline;
  orders_->expects_watcher = true;
  kill(pid_, SIGCONT);
}

void Guardian::AwaitEndOf(pid_t tracer) const {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  while (getppid() == tracer && !orders_->expects_watcher) sigwaitinfo(&all, nullptr);
  long earlier_time = 0;
  for (int ticks = 0, stuck_ticks = 0; getppid() == tracer;) {
    if (ticks >= kTicksToStart || stuck_ticks >= kTicksOfDeadlock) kill(tracer, SIGKILL);
    if (sigtimedwait(&all, nullptr, &kTick) > 0) continue;
    ticks++;
    long time = ProcessorTime(tracer);
    stuck_ticks = time == earlier_time && strstr(Status(tracer, "wchan").Text(), "futex") ? stuck_ticks + 1 : 0;
    earlier_time = time;
  }
}

}  // namespace sentry
