#include "interrupted_wait.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <optional>

#include "fatal_signals.h"
#include "monotonic.h"
#include "remainder.h"
#include "stubs.h"
#include "thread_files.h"

namespace {

// Older headers lack these.
constexpr int kPidfdOpen = 434, kPidfdGetfd = 438, kEpollPwait2 = 441;
constexpr uint64_t kRingHasArguments = 8, kRingHasOtherTimer = 32 | 64;
constexpr uint64_t kCodeSegment64 = 0x33;
// No arithmetic leaves these flags, which say zero and negative at once. They outlast a restart, but not the caller's
// look at the result, so they tell a call that we have restarted from the next one.
constexpr uint64_t kArithmeticFlags = 0x8d5, kRestartedMark = 0x8d1;
constexpr double kEndless = INFINITY, kUnknown = NAN;

struct Wait {
  double seconds;
  long result;  // When they are over
};

double SecondsAt(pid_t tid, uint64_t timespec) {
  if (!timespec) return kEndless;
  auto whole = Peek(tid, timespec), nanoseconds = Peek(tid, timespec + 8);
  return whole && nanoseconds ? static_cast<double>(*whole) + 1e-9 * static_cast<double>(*nanoseconds) : kUnknown;
}

double RingSeconds(pid_t tid, uint64_t flags, uint64_t arguments) {
  if (!(flags & kRingHasArguments)) return kEndless;
  auto timespec = flags & kRingHasOtherTimer ? std::nullopt : Peek(tid, arguments + 16);
  return timespec ? SecondsAt(tid, *timespec) : kUnknown;
}

// Zeros if it cannot be had.
template <typename T>
T SocketOption(pid_t tid, uint64_t fd, int option) {
  auto process = static_cast<int>(syscall(kPidfdOpen, ProcessOf(tid), 0));
  auto socket = static_cast<int>(syscall(kPidfdGetfd, process, fd, 0));
  T value{};
  socklen_t size = sizeof value;
  getsockopt(socket, SOL_SOCKET, option, &value, &size);
  close(socket);
  close(process);
  return value;
}

// A call on a socket fails only if that has a time-out.
double SocketSeconds(pid_t tid, uint64_t fd, int option) {
  auto limit = SocketOption<timeval>(tid, fd, option);
  double seconds = static_cast<double>(limit.tv_sec) + 1e-6 * static_cast<double>(limit.tv_usec);
  return seconds > 0 ? seconds : kUnknown;
}

std::optional<Wait> WaitOf(pid_t tid, const user_regs_struct& call, TimedWait timed) {
  auto on_socket = [&](int option, long result) {
    return Wait{timed == TimedWait::kStillEnds ? SocketSeconds(tid, call.rdi, option) : kUnknown, result};
  };
  // clang-format off
  switch (call.orig_rax) {
    case SYS_read: case SYS_readv: case SYS_recvfrom: case SYS_recvmsg: case SYS_recvmmsg: case SYS_accept:
    case SYS_accept4:
      return on_socket(SO_RCVTIMEO, -EAGAIN);
    case SYS_write: case SYS_writev: case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg:
      return on_socket(SO_SNDTIMEO, -EAGAIN);
    case SYS_connect: return on_socket(SO_SNDTIMEO, -EINPROGRESS);
    case SYS_semop: return Wait{kEndless, 0};
    case SYS_semtimedop: return Wait{SecondsAt(tid, call.r10), -EAGAIN};
    case SYS_rt_sigtimedwait: return Wait{SecondsAt(tid, call.rdx), -EAGAIN};
    case SYS_io_getevents: return Wait{SecondsAt(tid, call.r8), 0};
    case SYS_io_uring_enter: return Wait{RingSeconds(tid, call.r10, call.r8), -ETIME};
    case SYS_epoll_wait: case SYS_epoll_pwait:
      return Wait{static_cast<int>(call.r10) < 0 ? kEndless : 1e-3 * static_cast<int>(call.r10), 0};
    case kEpollPwait2: return Wait{SecondsAt(tid, call.r10), 0};
    default: return {};
  }
  // clang-format on
}

// Nothing says when the call began, so this counts from its first restart: a time-out may be late, but never early.
double SecondsWaited(pid_t tid, user_regs_struct& call) {
  static struct {
    pid_t tid;
    double time;
  } restarts[4096];
  auto& first = restarts[tid % (sizeof restarts / sizeof *restarts)];
  double now = MonotonicSeconds();
  if (first.tid != tid || (call.eflags & kArithmeticFlags) != kRestartedMark) first = {tid, now};
  call.eflags = (call.eflags & ~kArithmeticFlags) | kRestartedMark;
  return now - first.time;
}

// Only there does a short count come from a signal. Elsewhere it says that a disk is full, or a message short.
bool IsBlockingStream(pid_t tid, int fd) {
  constexpr unsigned kTerminals[] = {4, 5, 136};  // Major numbers
  char name[48];
  snprintf(name, sizeof name, "/proc/%d/fd/%d", tid, fd);
  struct stat file;
  if (stat(name, &file) < 0) return false;
  snprintf(name, sizeof name, "fdinfo/%d", fd);
  if (Status(tid, name).Number("flags", 8) & O_NONBLOCK) return false;
  if (S_ISSOCK(file.st_mode)) return SocketOption<int>(tid, fd, SO_TYPE) == SOCK_STREAM;
  return S_ISFIFO(file.st_mode) || (S_ISCHR(file.st_mode) && std::ranges::count(kTerminals, major(file.st_rdev)));
}

bool EndsTransfer(pid_t tid, int signal) {
  if (signal == 0) return false;
  Status status(tid);
  if (signal == SIGPIPE || status.HasSignal("SigCgt", signal)) return true;
  return std::ranges::count(kFatalSignals, signal) && !status.HasSignal("SigIgn", signal);
}

bool ReadCall(pid_t tid, user_regs_struct& call) {
  return ptrace(PTRACE_GETREGS, tid, nullptr, &call) == 0 && call.cs == kCodeSegment64;
}

bool IsCutShort(const user_regs_struct& call) { return IsWholeTransfer(call) && MayHaveRemainder(call); }

}  // namespace

bool ResumeInterruptedWait(pid_t tid, TimedWait timed) {
  user_regs_struct call;
  if (!ReadCall(tid, call)) return false;
  if (IsWholeTransfer(call) && LeaveRemainder(tid, call)) ptrace(PTRACE_SETREGS, tid, nullptr, &call);
  if (static_cast<long>(call.rax) != -EINTR) return IsCutShort(call);
  auto wait = WaitOf(tid, call, timed);
  if (!wait || (timed == TimedWait::kFails && wait->seconds != kEndless)) return false;
  bool is_counted = timed == TimedWait::kStillEnds && std::isfinite(wait->seconds);
  call.rax = is_counted && SecondsWaited(tid, call) >= wait->seconds ? wait->result : kRestartUnlessHandled;
  if (static_cast<long>(call.rax) != kRestartUnlessHandled) call.eflags &= ~kArithmeticFlags;
  ptrace(PTRACE_SETREGS, tid, nullptr, &call);
  return false;
}

void FinishTransfer(pid_t tid, int signal) {
  user_regs_struct call;
  if (!ReadCall(tid, call) || !IsCutShort(call) || EndsTransfer(tid, signal)) return;
  if (!IsBlockingStream(tid, static_cast<int>(call.rdi))) return;
  double seconds = WaitOf(tid, call, TimedWait::kStillEnds)->seconds;
  if (std::isfinite(seconds) && SecondsWaited(tid, call) >= seconds) return;
  if (EnterRemainder(tid, call)) ptrace(PTRACE_SETREGS, tid, nullptr, &call);
}
