#include "sentry.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "../fatal_signals.h"
#include "../interrupted_wait.h"
#include "../monotonic.h"
#include "guardian.h"
#include "halt.h"
#include "processes.h"
#include "tracee.h"
#include "watcher.h"

namespace sentry {
namespace {

constexpr int kOptions =
    PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
constexpr double kSoon = 0.001;

volatile sig_atomic_t must_leave = false;

// The alarm comes again and again, since one just before a wait would not end that. 0 turns it off.
void SetAlarm(double seconds) {
  constexpr double kDecades = 1e9;
  auto microseconds = static_cast<long>(1e6 * std::min(seconds, kDecades));
  itimerval timer{{0, 10'000}, {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

void Handle(int number, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  sigaction(number, &action, nullptr);
}

void HandleSignals() {
  // A batch system sends some of these to every process of a job, to warn it.
  for (int number : {SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPIPE}) Handle(number, SIG_IGN);
  Handle(SIGALRM, [](int) {});
  for (int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    if (number == SIGHUP && signal(number, SIG_IGN) == SIG_IGN) continue;  // Under nohup
    Handle(number, [](int) {
      must_leave = true;
      SetAlarm(kSoon);
    });
  }
}

// A thread of the job waits for us at each event. From Linux 6.12 on, asking for short turns gets us a busy core
// sooner.
void AskForShortTurns() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes;
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) < 0) return;
  attributes.runtime = 100'000;  // In nanoseconds, and the least that is taken
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool IsFatal(pid_t tid, int signal) {
  if (!std::ranges::count(kFatalSignals, signal)) return false;
  Status status(tid);
  return !status.HasSignal("SigCgt", signal) && !status.HasSignal("SigIgn", signal);
}

class Sentry {
 public:
  Sentry(pid_t job, const Request& request, Watcher& watcher, Processes& processes, const Guardian& guardian)
      : job_(job), request_(request), watcher_(watcher), processes_(processes), guardian_(guardian) {}

  [[noreturn]] void Run() {
    if (request_.seconds > 0) deadline_ = MonotonicSeconds() + request_.seconds;
    SetAlarm(request_.seconds > 0 ? std::max(request_.seconds, kSoon) : 0);
    for (;;) {
      if (must_leave) Leave();
      if (processes_.IsCrowded() || (deadline_ && MonotonicSeconds() >= deadline_)) CallWatcher();
      // An event stays until its thread is resumed: for the watcher, and so that our death would lose no signal.
      siginfo_t event;
      if (waitid(P_ALL, 0, &event, WEXITED | WNOWAIT) < 0) {
        if (errno != EINTR) _exit(0);
      } else if (event.si_code == CLD_TRAPPED) {
        Stopped(event.si_pid, event.si_status >> 8, event.si_status & 0xff);
      } else {
        Ended(event.si_pid);
      }
    }
  }

 private:
  void Stopped(pid_t tid, int event, int signal) {
    siginfo_t unused;
    switch (event) {
      case 0:
        if (signal != kSyscallStop) return Signalled(tid, signal);
        break;
      case PTRACE_EVENT_STOP:
        // A child's first stop can come before its parent's event. It will be waited for again.
        if (processes_.IsNew(tid)) return processes_.AddChild(tid, tid);
        HideStop(tid, 0);
        if (signal != SIGTRAP) return void(Ptrace(PTRACE_LISTEN, tid));
        break;
      case PTRACE_EVENT_EXEC:
        if (Process* process = processes_.Find(tid); process && processes_.AfterExec(*process) == Tracer::kWatcher)
          CallWatcher();
        // After an exec by any thread but the first, ptrace fails until the event has been taken.
        waitid(P_PID, tid, &unused, WSTOPPED | WNOHANG);
        break;
      default:
        processes_.AddChildOf(tid);
    }
    Ptrace(PTRACE_CONT, tid);
  }

  void Signalled(pid_t tid, int signal) {
    if (signal == SIGTRAP && PassLoaderTrap(tid)) return;
    if (IsFatal(tid, signal)) CallWatcher();
    // Under a tracer even a signal that is ignored interrupts a system call.
    HideStop(tid, signal);
    Ptrace(PTRACE_CONT, tid, signal);
  }

  // Returns false if the thread has stopped for another trap.
  bool PassLoaderTrap(pid_t tid) {
    Process* process = processes_.Find(IsProcess(tid) ? tid : ProcessOf(tid));
    if (!process || !process->MovePastTrap(tid)) return false;
    bool needs_watcher = processes_.AfterLibraryChange(*process) == Tracer::kWatcher;
    // It then stops again before its next instruction.
    if (needs_watcher) Ptrace(PTRACE_INTERRUPT, tid);
    Ptrace(PTRACE_CONT, tid);
    if (needs_watcher) CallWatcher();
    return true;
  }

  void Ended(pid_t tid) {
    siginfo_t unused;
    waitid(P_PID, tid, &unused, WEXITED | WNOHANG);
    if (Process* process = processes_.Find(tid)) processes_.Remove(*process);
    if (tid != job_) return;
    // What the job leaves behind must not be ended by us, nor keep its stderr open through us.
    job_ = 0;
    deadline_ = 0;
    SetAlarm(0);
    dup2(STDIN_FILENO, STDERR_FILENO);
  }

  [[noreturn]] void Leave() {
    SetAlarm(0);
    Halt(processes_);
    _exit(0);
  }

  // If none comes, the job goes on untraced, and the guardian does what is left to do.
  [[noreturn]] void CallWatcher() {
    SetAlarm(0);
    guardian_.ExpectWatcher(job_, deadline_);
    watcher_.NoteThreads(processes_);
    Halt(processes_);
    // From here on these may simply end us.
    for (int number : {SIGINT, SIGTERM, SIGQUIT}) Handle(number, SIG_DFL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) Handle(SIGHUP, SIG_DFL);
    request_.seconds = deadline_ ? std::max(deadline_ - MonotonicSeconds(), kSoon) : 0;
    if (!must_leave) watcher_.Become(job_, request_, processes_, guardian_.pid());
    _exit(1);
  }

  pid_t job_;  // 0 once it has ended
  Request request_;
  Watcher& watcher_;
  Processes& processes_;
  const Guardian& guardian_;
  double deadline_ = 0;
};

}  // namespace

void Watch(pid_t job, int channel, Request request, const char* script, char** environment) {
  // With the /proc of another pid namespace, a tracer would write into the wrong processes.
  char self[16] = "";
  if (request.program_arguments > 0 && (readlink("/proc/self", self, sizeof self - 1) < 0 || atoi(self) != getpid())) {
    fputs("accel-server: /proc is that of another pid namespace\n", stderr);
    _exit(1);
  }
  Watcher watcher(script, environment);
  Processes processes;
  if (!request.is_plain || !watcher.Prepare() || !PrepareDirectory(request) || !processes.Start(job)) return;
  Guardian guardian;
  if (!guardian.Start(processes)) return;
  if (Ptrace(PTRACE_SEIZE, job, kOptions) < 0) {
    kill(guardian.pid(), SIGKILL);
    return;
  }
  HandleSignals();
  AskForShortTurns();
  send(channel, &request.program_arguments, sizeof request.program_arguments, MSG_NOSIGNAL);
  close(channel);
  Sentry(job, request, watcher, processes, guardian).Run();
}

}  // namespace sentry
