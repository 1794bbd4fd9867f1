// The kernel restarts most system calls after a stop. Some waits fail with EINTR instead, although no handler has run
// (see signal(7)), and many programs take that for an error. Both the sentry and the host addon have this.
#pragma once
#include <sys/types.h>

// What becomes of a wait that has a time-out. server/host/x86-64/interrupted-wait.ts has the same order.
enum class TimedWait {
  kFails,
  kStartsAnew,
  // It starts anew too, but is timed out at a stop that finds it overdue. For stops that may come again and again.
  kStillEnds,
};

// For a stopped thread. Does nothing unless such a wait has just failed.
void ResumeInterruptedWait(pid_t tid, TimedWait timed);
