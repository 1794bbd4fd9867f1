// A process beside the sentry, for when the tracer fails. If the sentry is killed, it takes the traps out. If Node does
// not take over, it frees the job from a Node that hangs, says so, and keeps the time limit. A Node that has taken over
// kills it.
#pragma once
#include "processes.h"

namespace sentry {

class Guardian {
 public:
  bool Start(const Processes& processes);
  pid_t pid() const { return pid_; }
  // `job` is 0 if that has ended. `deadline` is in MonotonicSeconds, or 0.
  void ExpectWatcher(pid_t job, double deadline) const;

 private:
  struct Orders {
    volatile bool expects_watcher;
    pid_t job;
    double deadline;
  };

  void AwaitEndOf(pid_t tracer) const;

  Orders* orders_;
  pid_t pid_;
};

}  // namespace sentry
