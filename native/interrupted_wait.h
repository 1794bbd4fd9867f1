// The kernel restarts most system calls after a stop. Some waits fail with EINTR instead, although no handler has run
// (see signal(7)), and many programs take that for an error. And a blocking write returns the count that it has
// reached, which many take for the whole. Both the sentry and the host addon have this.
#pragma once
#include <sys/types.h>

// What becomes of a wait that has a time-out. server/host/x86-64/interrupted-wait.ts has the same order.
enum class TimedWait {
  kFails,
  kStartsAnew,
  // It starts anew too, but is timed out at a stop that finds it overdue. For stops that may come again and again.
  kStillEnds,
};

// For a thread that has just stopped. Makes such a wait go on. Returns whether a transfer may have been cut short.
bool ResumeInterruptedWait(pid_t tid, TimedWait timed);

// Makes that go on too, unless `signal` would have ended it without a tracer. For the last moment before the thread is
// resumed with that signal, or with 0, since its stack is then not the program's own.
void FinishTransfer(pid_t tid, int signal);

// Both, for a thread that nobody looks at.
inline void HideStop(pid_t tid, int signal) {
  if (ResumeInterruptedWait(tid, signal ? TimedWait::kStillEnds : TimedWait::kStartsAnew)) FinishTransfer(tid, signal);
}
