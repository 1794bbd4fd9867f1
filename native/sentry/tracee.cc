#include "tracee.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace sentry {
namespace {

constexpr int kSyscallSize = 2;

// Returns the stop's status, which stays to be waited for, or 0 if the thread has gone.
int AwaitStop(pid_t tid) {
  siginfo_t info;
  bool has_changed = TEMP_FAILURE_RETRY(waitid(P_PID, tid, &info, WEXITED | WNOWAIT)) == 0;
  return has_changed && info.si_code == CLD_TRAPPED ? info.si_status : 0;
}

// `registers` are those just after a system call instruction. Of the signals only SIGSTOP may be unblocked.
void SetDumpable(pid_t tid, user_regs_struct registers, bool is_dumpable) {
  registers.rip -= kSyscallSize;
  registers.orig_rax = -1;
  registers.rax = SYS_prctl;
  registers.rdi = PR_SET_DUMPABLE;
  registers.rsi = is_dumpable;
  Ptrace(PTRACE_SETREGS, tid, &registers);
  for (int stops = 0, status = 0; stops < 2; stops += status == kSyscallStop) {
    Ptrace(PTRACE_SYSCALL, tid, status == SIGSTOP ? SIGSTOP : 0);
    if (!(status = AwaitStop(tid))) return;
  }
}

// For a system call that makes a child, with its first argument.
bool SharesMemory(uint64_t number, uint64_t argument, int memory) {
  uint64_t flags = number == SYS_clone ? argument : number == SYS_vfork ? CLONE_VM : 0;
  if (number == SYS_clone3 && pread(memory, &flags, sizeof flags, argument) < 0) return false;
  return flags & CLONE_VM;
}

}  // namespace

bool IsProcess(pid_t tid) { return tgkill(tid, tid, 0) == 0 || errno != ESRCH; }

bool ChildSharesMemory(pid_t tid, int memory) {
  user_regs_struct registers{};
  Ptrace(PTRACE_GETREGS, tid, &registers);
  return SharesMemory(registers.orig_rax, registers.rdi, memory);
}

bool SleepsInFork(pid_t tid, int memory) {
  Status call(tid, "syscall");
  uint64_t number, argument;
  // It may have woken.
  if (sscanf(call.Text(), "%lu %lx", &number, &argument) != 2) return strstr(call.Text(), "running");
  return (number == SYS_fork || number == SYS_clone || number == SYS_clone3) && !SharesMemory(number, argument, memory);
}

int OpenUndumpableMemory(pid_t child) {
  user_regs_struct registers;
  uint64_t mask, all = ~0ull;
  if (!AwaitStop(child) || Ptrace(PTRACE_GETREGS, child, &registers) < 0) return -1;
  ptrace(PTRACE_GETSIGMASK, child, sizeof mask, &mask);
  ptrace(PTRACE_SETSIGMASK, child, sizeof all, &all);
  SetDumpable(child, registers, true);
  int memory = OpenOf(child, O_RDWR, "mem");
  SetDumpable(child, registers, false);
  ptrace(PTRACE_SETSIGMASK, child, sizeof mask, &mask);
  Ptrace(PTRACE_SETREGS, child, &registers);
  return memory;
}

}  // namespace sentry
