// Programs that fork, trap and stop. Usage: processes SCENARIO
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t traps;
static char stack[1 << 16];

__attribute__((noinline)) int crossed(void* unused) {
  return 4;  // @crossed
}

static void on_trap(int signal) { traps++; }

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  int status = 0;
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (strcmp(scenario, "fork") == 0 && fork() == 0) _exit(crossed(NULL));
  if (strcmp(scenario, "vfork") == 0 && vfork() == 0) _exit(crossed(NULL));
  if (strcmp(scenario, "clone") == 0) clone(crossed, stack + sizeof stack, 0, NULL);
  if (strcmp(scenario, "clone-vm") == 0) clone(crossed, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
  if (strcmp(scenario, "slow-vfork") == 0 && vfork() == 0) _exit(write(1, "ready\n", 6) + read(0, stack, 1));
  if (strcmp(scenario, "trap") == 0) {
    signal(SIGTRAP, on_trap);
    __asm__ volatile("int3");
    raise(SIGTRAP);
  }
  if (strcmp(scenario, "stop") == 0) {
    puts("ready");
    raise(SIGSTOP);
  }
  if (strcmp(scenario, "read") == 0) {
    puts("ready");
    printf("read %zd\n", read(0, stack, 8));
  }
  waitpid(-1, &status, __WALL);
  crossed(NULL);
  printf("child status %#x, %d traps\n", status, traps);
  return 0;
}
