// Brings the job to a state in which the tracer may go at any moment, and no harm is done.
#pragma once
#include "processes.h"

namespace sentry {

// Afterwards no thread runs any of its code, none is held for a signal of ours, every interrupted system call is ready
// to go on, and the traps are out. Events stay with the kernel, which hands on their signals if nobody takes them.
void Halt(Processes& processes);

}  // namespace sentry
