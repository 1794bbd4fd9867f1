// Forbids access to its memory, as programs that hold keys do. Then it forks, and executes its arguments.
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int calls;

__attribute__((noinline)) void crossed(void) { calls++; }

int main(int argc, char** argv) {
  int status;
  prctl(PR_SET_DUMPABLE, 0);
  while (calls < 20) crossed();
  if (fork() == 0) {
    crossed();
    _exit(4);
  }
  wait(&status);
  printf("%d calls, child status %#x\n", calls, status);
  fflush(stdout);
  if (argc > 1) execv(argv[1], argv + 1);
  return 0;
}
