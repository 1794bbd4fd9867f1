// One traced thread, through ptrace and /proc. Any of this may fail for a thread that has been killed, whose end is
// then reported by a later wait.
#pragma once
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include <cstdint>

#include "../thread_files.h"

namespace sentry {

constexpr int kSyscallStop = SIGTRAP | 0x80;

inline long Ptrace(int request, pid_t tid, uintptr_t data = 0) {
  return ptrace(static_cast<__ptrace_request>(request), tid, nullptr, data);
}

template <typename T>
long Ptrace(int request, pid_t tid, T* data) {
  return Ptrace(request, tid, reinterpret_cast<uintptr_t>(data));
}

bool IsProcess(pid_t tid);

// For the parent or the child, stopped in the call that makes the child. `memory` is either one's.
bool ChildSharesMemory(pid_t tid, int memory);

// For a thread that is not stopped: whether it is making a child with a copy of its memory.
bool SleepsInFork(pid_t tid, int memory);

// Opens the memory of a new child that is not dumpable, by having it be so for a moment.
int OpenUndumpableMemory(pid_t child);

}  // namespace sentry
