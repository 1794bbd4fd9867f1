// The accel-server executable. Node changes signal dispositions, limits and descriptor flags before any script runs,
// so this records them for the programs that the server launches, and then becomes Node, keeping its pid.
#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

char* DescribeInheritedState() {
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
  fprintf(out, "ACCEL_SERVER_INHERITED=%llu %llu %lu", ignored, blocked, files.rlim_cur);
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

}  // namespace

int main(int argc, char** argv) {
  static const char kSuffix[] = ".cjs";
  char script[PATH_MAX + sizeof kSuffix];
  if (!realpath("/proc/self/exe", script)) {
    perror("accel-server: cannot find its own files through /proc/self/exe");
    return 1;
  }
  strcat(script, kSuffix);

  size_t count = 0;
  while (environ[count]) count++;
  auto environment = static_cast<char**>(calloc(count + 2, sizeof(char*)));
  for (size_t i = 0; i < count; i++) environment[i] = HideFromNode(environ[i]);
  environment[count] = DescribeInheritedState();

  static char node[] = "node";
  auto arguments = static_cast<char**>(calloc(argc + 2, sizeof(char*)));
  arguments[0] = node;
  arguments[1] = script;
  for (int i = 1; i < argc; i++) arguments[i + 1] = argv[i];
  execvpe(node, arguments, environment);
  perror("accel-server: cannot start node (Node 20 or later must be on PATH)");
  return 127;
}
