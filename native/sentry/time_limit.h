// `--timeout` for a job that has lost its tracer.
#pragma once
#include "processes.h"

namespace sentry {

// Returns when `job` has ended in time, or else when it has ended these processes and their descendants.
void KeepTimeLimit(const Processes& processes, pid_t job, double deadline);

}  // namespace sentry
