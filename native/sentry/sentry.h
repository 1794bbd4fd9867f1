// The sentry traces a job of `run` for as long as nothing happens to it. It passes on signals and new threads and
// processes at the least cost that a tracer can have, and Node, which takes as long to start as a thousand such stops,
// is not started at all. At a fault, a device runtime, the time limit, or anything that it does not know, it stops the
// job and executes Node. That is then the same tracer, and finds the event still waiting, so nothing goes unseen.
#pragma once
#include <sys/types.h>

#include "request.h"

namespace sentry {

// Returns only if the job needs Node from its start, and has then not touched it. `channel` leads to the launcher,
// which awaits the count of its program's arguments. `script` and `environment` are for Node.
void Watch(pid_t job, int channel, Request request, const char* script, char** environment);

}  // namespace sentry
