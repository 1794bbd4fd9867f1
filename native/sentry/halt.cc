#include "halt.h"

#include <sys/wait.h>
#include <unistd.h>

#include "../interrupted_wait.h"
#include "tracee.h"

namespace sentry {
namespace {

constexpr useconds_t kPollMicroseconds = 50;

// Returns the status of an interrupted thread's stop. 0 is for one that has gone, or sleeps in the kernel: that will
// stop before its next instruction.
int AwaitStop(const Process& process, pid_t tid) {
  for (bool is_coming = true;;) {
    siginfo_t event{};
    if (waitid(P_PID, tid, &event, WEXITED | WNOHANG | WNOWAIT) < 0) return 0;
    if (event.si_pid || !is_coming) return event.si_code == CLD_TRAPPED ? event.si_status : 0;
    char state = Status(tid).State();
    // A child that is being made has a copy of the trap.
    is_coming = state == 'R' || (state == 'D' && SleepsInFork(tid, process.memory));
    if (is_coming) usleep(kPollMicroseconds);
  }
}

void Settle(Processes& processes, const Process& process, pid_t tid) {
  while (int status = AwaitStop(process, tid)) {
    int event = status >> 8, signal = status & 0xff;
    if (event == PTRACE_EVENT_EXEC) return;
    if (event != 0 && event != PTRACE_EVENT_STOP) return processes.AddChildOf(tid);
    if (event == 0 && signal == SIGTRAP && process.MovePastTrap(tid)) {
      // It then stops again before its next instruction, but with no signal that could kill it.
      Ptrace(PTRACE_INTERRUPT, tid);
    } else if (event == 0 || !process.HasRunTrap(tid)) {
      return HideStop(tid, event == 0 && signal != kSyscallStop ? signal : 0);
    }
    // If it was interrupted between the trap and its signal, that comes now.
    Ptrace(PTRACE_CONT, tid);
  }
}

}  // namespace

void Halt(Processes& processes) {
  processes.ForEachThread([](const Process&, pid_t tid) { Ptrace(PTRACE_INTERRUPT, tid); });
  processes.ForEachThread([&](const Process& process, pid_t tid) { Settle(processes, process, tid); });
  processes.LiftTraps();
}

}  // namespace sentry
