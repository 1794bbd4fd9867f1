// One traced thread, through ptrace and /proc. Any of this may fail for a thread that has been killed, whose end is
// then reported by a later wait.
#pragma once
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include <cstdint>

namespace sentry {

constexpr int kSyscallStop = SIGTRAP | 0x80;

inline long Ptrace(int request, pid_t tid, uintptr_t data = 0) {
  return ptrace(static_cast<__ptrace_request>(request), tid, nullptr, data);
}

template <typename T>
long Ptrace(int request, pid_t tid, T* data) {
  return Ptrace(request, tid, reinterpret_cast<uintptr_t>(data));
}

// A file under /proc/TID.
int OpenOf(pid_t tid, int flags, const char* name);

class Status {
 public:
  explicit Status(pid_t tid);
  uint64_t Number(const char* field, int base = 10) const;
  // As `ps` shows it.
  char State() const { return *Find("State"); }

 private:
  const char* Find(const char* field) const;

  char text_[1 << 16];  // The list of groups comes before the signals, and may be long.
};

bool IsProcess(pid_t tid);

// For the parent or the child, stopped in the call that makes the child. `memory` is either one's.
bool ChildSharesMemory(pid_t tid, int memory);

// Opens the memory of a new child that is not dumpable, by having it be so for a moment.
int OpenUndumpableMemory(pid_t child);

}  // namespace sentry
