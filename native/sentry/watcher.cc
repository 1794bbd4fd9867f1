#include "watcher.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "elf_file.h"
#include "tracee.h"

namespace sentry {
namespace {

template <typename... Values>
char* Format(const char* format, Values... values) {
  char* text;
  if (asprintf(&text, format, values...) < 0) abort();
  return text;
}

// The first on PATH, or null.
char* FindNode() {
  for (const char* rest = getenv("PATH"); rest && *rest;) {
    int length = static_cast<int>(strcspn(rest, ":"));
    char* path = Format("%.*s%snode", length, rest, length ? "/" : "");
    if (access(path, X_OK) == 0) return realpath(path, nullptr);
    rest += length + (rest[length] == ':');
  }
  return nullptr;
}

// Lists each thread with the state that it was in.
void StopThreads(pid_t pid, FILE* record) {
  DIR* threads = fdopendir(OpenOf(pid, O_RDONLY, "task"));
  if (!threads) return;
  const char* comma = "";
  while (dirent* entry = readdir(threads)) {
    pid_t tid = atoi(entry->d_name);
    if (!tid) continue;
    fprintf(record, R"(%s[%d,"%c"])", comma, tid, Status(tid).State());
    Ptrace(PTRACE_INTERRUPT, tid);
    comma = ",";
  }
  closedir(threads);
}

}  // namespace

bool Watcher::Prepare() {
  // Node reserves much address space.
  for (auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit;
    if (getrlimit(resource, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY) return false;
  }
  // A version manager's shim may run Node as its child, which would not be the tracer.
  node_ = FindNode();
  return node_ && strncmp(basename(node_), "node", 4) == 0 && ElfFile(open(node_, O_RDONLY)).IsValid() &&
         IsStillThere();
}

bool Watcher::IsStillThere() const { return access(node_, X_OK) == 0 && access(script_, R_OK) == 0; }

void Watcher::Become(pid_t job, const Request& request, const Processes& processes, bool must_leave) const {
  int fd = memfd_create("sentry", 0);
  FILE* record = fdopen(fd, "w");
  if (record) {
    fprintf(record, R"({"guardian":%d,"mustLeave":%s,"processes":[)", processes.guardian(),
            must_leave ? "true" : "false");
    const char* comma = "";
    for (const Process& process : processes.All()) {
      if (!process.pid) continue;
      fcntl(process.memory, F_SETFD, 0);
      fprintf(record, R"(%s{"pid":%d,"memory":%d,"sharesMemory":%s,"trap":"%lu","original":%lu,"threads":[)", comma,
              process.pid, process.memory, process.shares_memory ? "true" : "false", process.trap.address,
              process.trap.code & 0xff);
      StopThreads(process.pid, record);
      fputs("]}", record);
      comma = ",";
    }
    fputs("]}", record);
    fflush(record);
    rewind(record);
    const char* arguments[10] = {node_,
                                 script_,
                                 "run",
                                 Format("--sentry=%d", fd),
                                 Format("--job=%d", job),
                                 Format("--out=%s/", request.directory),
                                 Format("--dump=%s", request.dump)};
    const char** next = arguments + 7;
    if (request.seconds > 0) *next++ = Format("--timeout=%.3f", request.seconds);
    if (!request.has_plugins) *next++ = "--no-plugins";
    execve(node_, const_cast<char**>(arguments), environment_);
  }
  perror("accel-server: the job runs unwatched: cannot start node");
  _exit(1);
}

}  // namespace sentry
