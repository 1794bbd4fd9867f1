// Puts Node in the sentry's place. server/snapshot/run/sentry.ts reads what it is told.
#pragma once
#include <cstdio>

#include "processes.h"
#include "request.h"

namespace sentry {

class Watcher {
 public:
  Watcher(const char* script, char** environment) : script_(script), environment_(environment) {}

  // Looks for Node, and returns whether that can be trusted to start later, and in this very process.
  bool Prepare();
  // Before the job is halted, so that a report can say what they were doing.
  void NoteThreads(const Processes& processes);
  // For a halted job. `request` has the time that is left. Returns only if it fails, and has then said why.
  void Become(pid_t job, const Request& request, const Processes& processes, pid_t guardian);

 private:
  // An upgrade may have moved Node or our script since the last time.
  bool FindFiles();

  const char* script_;
  char** const environment_;
  const char* node_ = nullptr;
  FILE* record_ = nullptr;
};

}  // namespace sentry
