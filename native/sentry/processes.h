// The job's processes, each with a trap in its dynamic loader. The guardian shares this table.
#pragma once
#include <fcntl.h>
#include <sys/types.h>

#include <cstdint>
#include <span>

#include "../thread_files.h"

namespace sentry {

// In `_dl_debug_state`, which does nothing but return, and is called before and after the list of libraries changes.
// Mostly it is in the function that ../loader_hook.h has that call.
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

  // For a stopped thread, whose SIGTRAP may still be queued.
  bool HasRunTrap(pid_t tid) const;
  // For a thread that has stopped for SIGTRAP. Returns false if that is not from our trap.
  bool MovePastTrap(pid_t tid) const;
};

enum class Tracer { kSentry, kWatcher };

// The calls that return a Tracer say which the job needs from now on.
class Processes {
 public:
  bool Start(pid_t job);
  // With free slots among them.
  std::span<Process> All() const { return {shared_->slots, shared_->used}; }
  Process* Find(pid_t pid) const;
  bool IsNew(pid_t tid) const;
  // There is room left only for the children that are being born.
  bool IsCrowded() const { return shared_->used >= capacity_ / 2; }

  template <typename Visit>
  void ForEachThread(Visit visit) const {
    for (const Process& process : All()) {
      if (process.pid) ForEachId(OpenOf(process.pid, O_RDONLY, "task"), [&](pid_t tid) { visit(process, tid); });
    }
  }

  // For a child that has not run yet. `stopped` is the child or the thread that has made it.
  void AddChild(pid_t child, pid_t stopped);
  // For a thread at the event of a fork or clone.
  void AddChildOf(pid_t tid);
  Tracer AfterExec(Process& process);
  // For a thread at the trap.
  Tracer AfterLibraryChange(Process& process);
  void Remove(Process& process);
  void LiftTraps() const;

 private:
  static constexpr size_t kCapacity = 8192;
  struct Shared {
    size_t used;
    Process slots[kCapacity];
  };

  Process* Add(pid_t pid);

  Shared* shared_;
  size_t capacity_;
};

}  // namespace sentry
