// Makes the calls of a debugger that the kernel refuses, and prints what they return.
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "../simulator/driver_call.h"

enum { ENABLE = 0, SET_LAUNCH_MODE = 5, NEXT_EVENT = 11 };

static void try(int kfd, const char* what, pid_t pid, uint32_t operation) {
  static uint64_t runtime[2];
  uint64_t request[] = {pid | (uint64_t)operation << 32, 0, (uintptr_t)runtime, sizeof runtime | 1ul << 32};
  printf("%s: %s\n", what, driver_call(kfd, 0xc0204b26, request) < 0 ? strerrorname_np(errno) : "done");
}

int main(void) {
  pid_t child = fork();
  if (child == 0) return pause();
  int kfd = driver_open();
  try(kfd, "not traced", child, ENABLE);
  ptrace(PTRACE_SEIZE, child, 0, 0);
  try(kfd, "not enabled", child, NEXT_EVENT);
  try(kfd, "traced", child, ENABLE);
  try(kfd, "twice", child, ENABLE);
  try(kfd, "no runtime", child, SET_LAUNCH_MODE);
  try(kfd, "idle", child, NEXT_EVENT);
  kill(child, SIGKILL);
  waitpid(child, NULL, 0);
  try(kfd, "gone", child, NEXT_EVENT);
}
