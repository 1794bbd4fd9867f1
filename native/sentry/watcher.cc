#include "watcher.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "elf_file.h"
#include "tracee.h"

namespace sentry {
namespace {

// server/snapshot/run/sentry.ts has the same. It stands for the record, the options, and the state of a halted job.
constexpr int kRecordVersion = 1;
// Enough for the threads of any job.
constexpr rlim_t kRecordSize = 1 << 20;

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

}  // namespace

bool Watcher::Prepare() {
  rlimit limit;
  // Node reserves much address space.
  for (auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (getrlimit(resource, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY) return false;
  }
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= kRecordSize && FindFiles();
}

bool Watcher::FindFiles() {
  if (access(script_, R_OK) < 0) {
    // The name by which we were started may lead to a new version.
    const char* launcher = realpath(reinterpret_cast<const char*>(getauxval(AT_EXECFN)), nullptr);
    if (!launcher || access(script_ = Format("%s.cjs", launcher), R_OK) < 0) return false;
  }
  if (node_ && access(node_, X_OK) == 0) return true;
  // A version manager's shim may run Node as its child, which would not be the tracer.
  node_ = FindNode();
  return node_ && strncmp(basename(node_), "node", 4) == 0 && ElfFile(open(node_, O_RDONLY)).IsValid();
}

void Watcher::NoteThreads(const Processes& processes) {
  if (!(record_ = fdopen(memfd_create("sentry", 0), "w"))) return;
  fprintf(record_, R"({"version":%d,"threads":[)", kRecordVersion);
  const char* comma = "";
  processes.ForEachThread([&](const Process&, pid_t tid) {
    fprintf(record_, R"(%s[%d,"%c"])", std::exchange(comma, ","), tid, Status(tid).State());
  });
}

void Watcher::Become(pid_t job, const Request& request, const Processes& processes, pid_t guardian) {
  if (!FindFiles()) return void(fputs("accel-server: Node or accel-server has been removed\n", stderr));
  if (record_) {
    fprintf(record_, R"(],"guardian":%d,"processes":[)", guardian);
    const char* comma = "";
    for (const Process& process : processes.All()) {
      if (!process.pid) continue;
      fcntl(process.memory, F_SETFD, 0);
      fprintf(record_, R"(%s{"pid":%d,"memory":%d,"sharesMemory":%s})", std::exchange(comma, ","), process.pid,
              process.memory, process.shares_memory ? "true" : "false");
    }
    fputs("]}", record_);
  }
  if (record_ && fflush(record_) == 0) {
    rewind(record_);
    const char* arguments[10] = {node_,
                                 script_,
                                 "run",
                                 Format("--sentry=%d", fileno(record_)),
                                 Format("--job=%d", job),
                                 Format("--out=%s/", request.directory),
                                 Format("--dump=%s", request.dump)};
    const char** next = arguments + 7;
    if (request.seconds > 0) *next++ = Format("--timeout=%.3f", request.seconds);
    if (!request.has_plugins) *next++ = "--no-plugins";
    execve(node_, const_cast<char**>(arguments), environment_);
  }
  perror("accel-server: cannot start node");
}

}  // namespace sentry
