// The job's processes, each with a trap in its dynamic loader, and the guardian that takes those out if we are killed.
#pragma once
#include <sys/types.h>

#include <cstdint>
#include <span>

namespace sentry {

// In `_dl_debug_state`, which does nothing but return, and is called before and after the list of libraries changes.
struct LoaderTrap {
  uint64_t address;  // 0 where there is none
  uint64_t code;     // The program's own bytes there
  uint64_t way_out;  // Another return instruction. A thread goes on there, so the trap is never lifted.
  uint64_t rendezvous;
};

struct Process {
  pid_t pid;  // 0 in a free slot
  int memory;
  bool shares_memory;  // With its parent, as after a vfork
  LoaderTrap trap;
  // The last library that has been looked at, and the one before it.
  uint64_t last, before_last;
};

// The calls that return a bool say whether the sentry can go on without the watcher.
class Processes {
 public:
  bool Start(pid_t job);
  pid_t guardian() const { return guardian_; }
  // With free slots among them.
  std::span<Process> All() const { return {shared_->slots, shared_->used}; }
  Process* Find(pid_t pid) const;

  // For a child that has not run yet. `stopped` is the child or the thread that has made it.
  bool Forked(pid_t child, pid_t stopped);
  bool Executed(Process& process);
  // For a thread at the trap.
  bool LibrariesChanged(Process& process);
  void Remove(Process& process);

 private:
  static constexpr size_t kCapacity = 4096;
  struct Shared {
    size_t used;
    Process slots[kCapacity];
  };

  Process* Add(pid_t pid);
  [[noreturn]] void Guard(pid_t sentry) const;

  Shared* shared_;
  size_t capacity_;
  pid_t guardian_;
};

}  // namespace sentry
