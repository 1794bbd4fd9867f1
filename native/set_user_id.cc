#include "set_user_id.h"

#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstring>

#include "stubs.h"
#include "thread_files.h"

// If the exec fails, the program starts as it is, at r12. It takes rdx for a function to call at its exit.
DEFINE_STUB(kExecStub, R"(
  mov $59, %eax
  syscall
  xor %edx, %edx
  jmp *%r12)");

namespace {

bool LacksPrivileges(pid_t pid, const char* program) {
  constexpr mode_t kSetGroup = S_ISGID | S_IXGRP;
  struct stat file;
  if (stat(program, &file) < 0 || !(file.st_mode & (S_ISUID | S_ISGID))) return false;
  Status status(pid);
  // Then the kernel ignores the bits, traced or not.
  if (status.Number("NoNewPrivs")) return false;
  const char* ids = strstr(status.Text(), "\nUid:");
  unsigned user, group;  // The effective ones
  if (!ids || sscanf(ids, " Uid: %*u %u %*u %*u Gid: %*u %u", &user, &group) != 2) return false;
  return ((file.st_mode & S_ISUID) && file.st_uid != user) ||
         ((file.st_mode & kSetGroup) == kSetGroup && file.st_gid != group);
}

void RepeatExec(pid_t pid, const char* program) {
  char path[PATH_MAX + 8] = {};
  ssize_t length = readlink(program, path, PATH_MAX);
  uint64_t stub = PlaceStub(pid, kExecStub, kExecStubEnd);
  user_regs_struct registers;
  if (length < 0 || !stub || ptrace(PTRACE_GETREGS, pid, nullptr, &registers) < 0 || registers.rip == stub) return;
  // The stack starts with the count of arguments, their list, and that of the variables.
  auto count = Peek(pid, registers.rsp);
  size_t size = length / 8 * 8 + 8;
  registers.rdi = registers.rsp - size;
  if (!count || !Poke(pid, registers.rdi, path, size)) return;
  registers.rsi = registers.rsp + 8;
  registers.rdx = registers.rsp + 8 * (*count + 2);
  registers.r12 = registers.rip;
  registers.rip = stub;
  ptrace(PTRACE_SETREGS, pid, nullptr, &registers);
}

}  // namespace

bool RepeatExecForPrivileges(pid_t pid) {
  char program[32];
  snprintf(program, sizeof program, "/proc/%d/exe", pid);
  if (!LacksPrivileges(pid, program)) return false;
  RepeatExec(pid, program);
  return true;
}
