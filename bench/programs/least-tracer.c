// The least that any tracer must do to see a fault in any thread. Usage: least-tracer PROGRAM [ARG...]
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int go[2], status;
  if (pipe(go) < 0) return 1;
  pid_t job = fork();
  if (job == 0) return read(go[0], &(char){0}, 1) == 1 ? execvp(argv[1], argv + 1) : 1;
  if (ptrace(PTRACE_SEIZE, job, NULL, PTRACE_O_TRACECLONE) < 0 || write(go[1], "", 1) != 1) return 1;
  for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
    if (WIFSTOPPED(status)) ptrace(PTRACE_CONT, tid, NULL, status >> 16 ? 0 : WSTOPSIG(status));
  }
  return 0;
}
