// The accel-server executable. Node changes signal dispositions, limits and descriptor flags before any script runs,
// so this records them for the programs that the server launches, and then starts Node. It stays as Node's parent: a
// SIGKILL of the pid that the user sees then reaches the tracer as SIGTERM, and attached programs are cleaned.
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "sentry/sentry.h"

namespace {

// As for timeout(1): the exit status of a `run` that has failed before its job began.
constexpr int kNotStarted = 125;
constexpr int kChannel = 3;
constexpr int kUsualDescriptors = 1024;
// Until our script has a handler, SIGUSR1 makes Node open its inspector, and Node 20 has no option against that. But
// nothing can listen at a multicast address.
constexpr char kNoInspector[] = "NODE_OPTIONS=--inspect-port=[ff02::]:0";

// `launcher` is 0 where Node takes our place.
char* DescribeInheritedState(pid_t launcher) {
  char* text;
  size_t size;
  FILE* out = open_memstream(&text, &size);
  sigset_t mask;
  sigprocmask(SIG_BLOCK, nullptr, &mask);
  unsigned long long ignored = 0, blocked = 0;
  for (int signal = 1; signal <= 64; signal++) {
    struct sigaction action;
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) ignored |= 1ull << (signal - 1);
    if (sigismember(&mask, signal) == 1) blocked |= 1ull << (signal - 1);
  }
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  fprintf(out, "ACCEL_SERVER_INHERITED=%d %llu %llu %lu", launcher, ignored, blocked, files.rlim_cur);
  if (DIR* descriptors = opendir("/proc/self/fd")) {
    while (dirent* entry = readdir(descriptors)) {
      if (entry->d_name[0] != '.' && atoi(entry->d_name) != dirfd(descriptors)) fprintf(out, " %s", entry->d_name);
    }
    closedir(descriptors);
  }
  fclose(out);
  return text;
}

// NODE_OPTIONS and its kin are meant for the user's programs. They could open an inspector in ours, or slow its start.
char* HideFromNode(char* variable) {
  char* hidden;
  if (strncmp(variable, "NODE_", 5) != 0 || asprintf(&hidden, "ACCEL_SERVER_HIDDEN_%s", variable) < 0) return variable;
  return hidden;
}

// Passes signals on to the tracer, and ends as that ends. The last real-time signal asks for a session of our own.
[[noreturn]] void StandIn(pid_t tracer, const sigset_t& awaited) {
  // Whoever reads our pipes and sockets must see them end when the tracer closes them.
  syscall(SYS_close_range, 0, ~0u, 0);
  int status;
  while (waitpid(tracer, &status, WNOHANG) != tracer) {
    int number = sigwaitinfo(&awaited, nullptr);
    if (number == SIGRTMAX) setsid();
    if (number > 0 && number != SIGRTMAX && number != SIGCHLD) kill(tracer, number);
  }
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  prctl(PR_SET_DUMPABLE, 0);
  signal(WTERMSIG(status), SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  raise(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

// Returns in the child.
void ForkTracer() {
  sigset_t awaited, previous;
  sigemptyset(&awaited);
  for (int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGRTMAX})
    sigaddset(&awaited, number);
  sigprocmask(SIG_BLOCK, &awaited, &previous);
  signal(SIGCHLD, SIG_DFL);
  pid_t launcher = getpid(), tracer = fork();
  if (tracer > 0) StandIn(tracer, awaited);
  if (tracer < 0) perror("accel-server: cannot fork");
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (tracer < 0 || getppid() != launcher) _exit(1);
  sigprocmask(SIG_SETMASK, &previous, nullptr);
}

// As a container's first process we would adopt the watcher, and a job that waits for all its children would wait for
// that. The kernel also drops the fatal signals of a traced pid 1. So we stay as an init, and return in its child.
void ForkFromInit() {
  sigset_t all, previous;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &previous);
  auto inherited = signal(SIGCHLD, SIG_DFL);
  pid_t job = fork();
  if (job <= 0) {
    signal(SIGCHLD, inherited);
    sigprocmask(SIG_SETMASK, &previous, nullptr);
    return;
  }
  syscall(SYS_close_range, 0, ~0u, 0);
  for (;;) {
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == job) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
    siginfo_t info;
    // The job gets the terminal's signals by itself.
    if (sigwaitinfo(&all, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL) kill(job, info.si_signo);
  }
}

// Becomes the last so many of our arguments, once the watcher traces us and has said how many.
[[noreturn]] void BecomeJob(int channel, int argc, char** argv) {
  pid_t watcher;
  int count;
  auto receive = [&](int* value) { return TEMP_FAILURE_RETRY(recv(channel, value, sizeof *value, MSG_WAITALL)) > 0; };
  if (!receive(&watcher)) _exit(kNotStarted);
  // Yama lets only ancestors trace. Without Yama this fails, and is not needed.
  prctl(PR_SET_PTRACER, watcher);
  send(channel, "", 1, MSG_NOSIGNAL);
  if (!receive(&count)) {
    count = sentry::ParseRequest(argc, argv).program_arguments;
    if (count <= 0) _exit(kNotStarted);
    fputs("accel-server: the job runs unwatched: its watcher could not start\n", stderr);
  }
  if (count < 0 || count > argc) _exit(kNotStarted);  // The watcher has said why.
  if (count == 0) _exit(0);
  char** program = argv + argc - count;
  execvp(program[0], program);
  int error = errno;
  fprintf(stderr, "accel-server: cannot run %s: %s\n", program[0], strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

// For `run`. Returns in the watcher, which is no child of the job, is not in its session, and has of its descriptors
// only stderr. Descriptor 3 leads to the job; the sentry or server/cli/run.ts answers there.
void ForkWatcher(int argc, char** argv) {
  int ends[2];
  // Or it would adopt the watcher.
  int is_subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
  prctl(PR_SET_CHILD_SUBREAPER, 0);
  // Without an exit signal, which the job might find pending.
  long child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : syscall(SYS_clone, 0, 0, 0, 0, 0);
  if (child > 0) {
    close(ends[1]);
    waitpid(child, nullptr, __WALL);
    prctl(PR_SET_CHILD_SUBREAPER, is_subreaper);
    BecomeJob(ends[0], argc, argv);
  }
  pid_t watcher = child < 0 ? -1 : fork();
  if (watcher < 0) perror("accel-server: cannot fork");
  if (watcher != 0) _exit(kNotStarted);
  setsid();
  // Those of a batch system are meant for the job, and Node reserves much address space and makes threads.
  for (auto resource : {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NPROC}) {
    rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
  close(ends[0]);
  int channel = fcntl(ends[1], F_DUPFD, kChannel + 1);
  close(ends[1]);
  int nothing = open("/dev/null", O_RDWR);
  for (int fd : {STDIN_FILENO, STDOUT_FILENO}) dup2(nothing, fd);
  dup2(channel, kChannel);
  syscall(SYS_close_range, kChannel + 1, ~0u, 0);
  watcher = getpid();
  char byte;
  if (write(kChannel, &watcher, sizeof watcher) < 0 || read(kChannel, &byte, 1) != 1) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

// Turns each %XX back into its byte.
void Unescape(char* text) {
  for (const char* from = text; (*text = *from); text++) {
    unsigned char byte;
    bool is_escape = *from == '%' && strnlen(from, 3) == 3 && sscanf(from + 1, "%2hhx", &byte) == 1;
    if (is_escape) *text = static_cast<char>(byte);
    from += is_escape ? 3 : 1;
  }
}

// For server/host/spawn-bytes.ts.
int RunEscaped(char** argv) {
  for (char** list : {argv, environ}) {
    for (; *list; list++) Unescape(*list);
  }
  execvp(argv[0], argv);
  perror(argv[0]);
  return 127;
}

}  // namespace

int main(int argc, char** argv) {
  const char* command = argc > 1 ? argv[1] : "";
  if (argc > 2 && strcmp(command, "--run-escaped") == 0) return RunEscaped(argv + 2);
  // These attach to nothing that outlives them.
  bool forks = true;
  for (const char* name : {"core", "debug", "doctor", "run"}) forks &= strcmp(command, name) != 0;
  bool runs_job = strcmp(command, "run") == 0 && !(argc > 2 && strncmp(argv[2], "--adopt=", 8) == 0);

  if (runs_job && getpid() == 1) ForkFromInit();

  static const char kSuffix[] = ".cjs";
  char script[PATH_MAX + sizeof kSuffix];
  if (!realpath("/proc/self/exe", script)) {
    perror("accel-server: cannot find its own files through /proc/self/exe");
    return 1;
  }
  strcat(script, kSuffix);

  size_t count = 0;
  while (environ[count]) count++;
  auto environment = static_cast<char**>(calloc(count + 3, sizeof(char*)));
  for (size_t i = 0; i < count; i++) environment[i] = HideFromNode(environ[i]);
  environment[count] = DescribeInheritedState(forks ? getpid() : 0);
  environment[count + 1] = const_cast<char*>(kNoInspector);

  static char node[] = "node";
  auto arguments = static_cast<char**>(calloc(argc + 3, sizeof(char*)));
  arguments[0] = node;
  arguments[1] = script;
  char job[32];
  pid_t self = getpid();
  snprintf(job, sizeof job, "--job=%d", self);
  for (int i = 1, next = 2; i < argc; i++) {
    arguments[next++] = argv[i];
    if (runs_job && i == 1) arguments[next++] = job;
  }
  if (runs_job) {
    ForkWatcher(argc, argv);
    sentry::Watch(self, kChannel, sentry::ParseRequest(argc, argv), script, environment);
  }
  if (forks) ForkTracer();
  // Once Node has its threads, each growth of the table of descriptors waits some 10 ms for the kernel's RCU.
  close(fcntl(STDERR_FILENO, F_DUPFD, kUsualDescriptors - 1));
  signal(SIGUSR1, SIG_IGN);
  execvpe(node, arguments, environment);
  perror("accel-server: cannot start node (Node 20 or later must be on PATH)");
  return 127;
}
