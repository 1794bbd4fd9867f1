// Starts a program under PTRACE_SEIZE, with the process state that it would have had without Node; and starts the
// guardian.
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "host_addon.h"

using namespace addon;

namespace {

class StringList {
 public:
  explicit StringList(const Napi::Value& value) {
    auto array = value.As<Napi::Array>();
    for (uint32_t i = 0; i < array.Length(); i++) strings_.push_back(Text(array.Get(i)));
    for (auto& text : strings_) pointers_.push_back(text.data());
    pointers_.push_back(nullptr);
  }
  char** get() { return pointers_.data(); }
  size_t size() const { return strings_.size(); }

 private:
  std::vector<std::string> strings_;
  std::vector<char*> pointers_;
};

std::vector<int> Numbers(const Napi::Value& value) {
  auto array = value.As<Napi::Array>();
  std::vector<int> numbers;
  for (uint32_t i = 0; i < array.Length(); i++) numbers.push_back(Int(array.Get(i)));
  return numbers;
}

// Everything is converted beforehand: the child runs in our memory, and may not allocate or touch JavaScript.
struct Request {
  explicit Request(const Napi::Object& options)
      : argv(options.Get("argv")),
        environment(options.Get("environment")),
        directory(Text(options.Get("directory"))),
        stdio(Numbers(options.Get("stdio"))),
        descriptors(Numbers(options.Get("descriptors"))),
        ignored_signals(Word(options.Get("ignoredSignals"))),
        blocked_signals(Word(options.Get("blockedSignals"))),
        open_file_limit(Word(options.Get("openFileLimit"))),
        disable_aslr(options.Get("disableAslr").ToBoolean()) {}

  StringList argv, environment;
  std::string directory;
  std::vector<int> stdio, descriptors;
  uint64_t ignored_signals, blocked_signals;
  rlim_t open_file_limit;
  bool disable_aslr;
};

// `opened` are closed if this fails.
void MakePipe(Napi::Env env, int (&ends)[2], std::initializer_list<int> opened) {
  if (pipe2(ends, O_CLOEXEC) == 0) return;
  int error = errno;
  for (int fd : opened) close(fd);
  throw SystemError(env, "cannot make a pipe", error);
}

struct Report {
  enum Step { kAslr, kDirectory, kExec } step;
  int error;
};

void Tell(int pipe, Report::Step step) {
  Report report{step, errno};
  if (write(pipe, &report, sizeof report) < 0) _exit(127);
}

void RestoreDescriptors(const Request& request) {
  for (int fd = 0; fd < 3; fd++) {
    if (request.stdio[fd] != fd) dup2(request.stdio[fd], fd);
    fcntl(fd, F_SETFD, 0);
  }
  // What Node and the addons open is close-on-exec already; this covers what a vendor library opens.
  syscall(SYS_close_range, 3, ~0u, CLOSE_RANGE_CLOEXEC);
  for (int fd : request.descriptors) fcntl(fd, F_SETFD, 0);
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(request.open_file_limit, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
}

void RestoreSignals(const Request& request) {
  for (int number = 1; number <= 64; number++) {
    signal(number, request.ignored_signals >> (number - 1) & 1 ? SIG_IGN : SIG_DFL);
  }
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &request.blocked_signals, nullptr, sizeof request.blocked_signals);
}

struct Child {
  Request request;
  int go[2], reports[2];
};

int BecomeProgram(void* argument) {
  auto& [request, go, report_pipe] = *static_cast<Child*>(argument);
  int reports = report_pipe[1];
  char byte;
  close(go[1]);
  if (read(go[0], &byte, 1) != 1) return 127;
  setpgid(0, 0);
  if (request.disable_aslr && personality(personality(0xffffffff) | ADDR_NO_RANDOMIZE) < 0) {
    Tell(reports, Report::kAslr);
  }
  if (chdir(request.directory.c_str()) < 0) {
    Tell(reports, Report::kDirectory);
    return 127;
  }
  RestoreDescriptors(request);
  RestoreSignals(request);
  execvpe(request.argv.get()[0], request.argv.get(), request.environment.get());
  Tell(reports, Report::kExec);
  return 127;
}

Napi::Value Spawn(const Napi::CallbackInfo& info) {
  Napi::Env env = info.Env();
  Child child{Request(info[0].As<Napi::Object>()), {}, {}};
  auto& [request, go, reports] = child;
  // execvpe copies the argument list to the stack for a script without `#!`.
  size_t stack_size = (256 << 10) + request.argv.size() * sizeof(char*);
  std::unique_ptr<char[]> stack(new char[stack_size]);
  MakePipe(env, go, {});
  MakePipe(env, reports, {go[0], go[1]});

  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  // A fork would copy Node's page tables, and then cost us a fault for every page that we write.
  pid_t pid = clone(BecomeProgram, stack.get() + stack_size, CLONE_VM | SIGCHLD, &child);
  std::string failure;
  int error = 0, aslr_error = 0;
  if (pid < 0 || ptrace(PTRACE_SEIZE, pid, 0, Word(info[1])) < 0 || write(go[1], "", 1) < 0) {
    error = errno;
    failure = pid < 0 ? "cannot fork" : "cannot trace a child process";
  }
  for (int fd : {go[0], go[1], reports[1]}) close(fd);

  for (Report report; !error && TEMP_FAILURE_RETRY(read(reports[0], &report, sizeof report)) > 0;) {
    if (report.step == Report::kAslr) {
      aslr_error = report.error;
      continue;
    }
    error = report.error;
    failure = report.step == Report::kDirectory
                  ? "cannot change to directory " + request.directory
                  : std::string("cannot run ") + request.argv.get()[0] + ": execve failed";
  }
  close(reports[0]);
  // Not sooner: the child has shared our errno, which a handler could have changed.
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error) {
    for (int status; pid > 0 && waitpid(pid, &status, __WALL) > 0 && WIFSTOPPED(status);)
      ptrace(PTRACE_CONT, pid, 0, 0);
    throw SystemError(env, failure, error);
  }
  auto result = Napi::Object::New(env);
  result.Set("pid", pid);
  if (aslr_error) result.Set("aslrError", strerror(aslr_error));
  return result;
}

// In a session of its own, so that a signal to the server's process group spares it.
Napi::Value StartGuardian(const Napi::CallbackInfo& info) {
  std::string path = Text(info[0]);
  int lifeline[2], journal = memfd_create("breakpoints", MFD_CLOEXEC);
  if (journal < 0) throw SystemError(info.Env(), "cannot start the guardian", errno);
  MakePipe(info.Env(), lifeline, {journal});
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int number = 0; int fd : {lifeline[0], Int(info[1]), journal})
    posix_spawn_file_actions_adddup2(&files, fd, number++);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  char name[] = "accel-guardian";
  char* argv[] = {name, nullptr};
  int error = posix_spawn(nullptr, path.c_str(), &files, &attributes, argv, argv + 1);
  posix_spawn_file_actions_destroy(&files);
  close(lifeline[0]);
  if (error) {
    for (int fd : {lifeline[1], journal}) close(fd);
    throw SystemError(info.Env(), "cannot start " + path, error);
  }
  auto result = Napi::Object::New(info.Env());
  result.Set("lifeline", lifeline[1]);
  result.Set("journal", journal);
  return result;
}

}  // namespace

void ExportSpawn(Napi::Object exports) {
  Export<Spawn>(exports, "spawn");
  Export<StartGuardian>(exports, "startGuardian");
}
