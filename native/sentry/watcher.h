// Puts Node in the sentry's place. server/snapshot/run/sentry.ts reads what it is told.
#pragma once
#include "processes.h"
#include "request.h"

namespace sentry {

class Watcher {
 public:
  Watcher(const char* script, char** environment) : script_(script), environment_(environment) {}

  // Looks for Node, and returns whether that can be trusted to start later, and in this very process.
  bool Prepare();
  // An upgrade may have removed its files since.
  bool IsStillThere() const;
  // Stops the job first. `request` has the time that is left.
  [[noreturn]] void Become(pid_t job, const Request& request, const Processes& processes, bool must_leave) const;

 private:
  const char* const script_;
  char** const environment_;
  const char* node_ = nullptr;
};

}  // namespace sentry
