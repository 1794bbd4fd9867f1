#include "remainder.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "stubs.h"

// The first call is for the rest of one buffer, and the second for the buffers of a writev that follow it. The stack
// has a Frame. A network's error is told only once, so it is returned in place of the count. Any system call leaves its
// return address in rcx.
DEFINE_STUB(kRemainderStub, R"(
  syscall
kAfterFirstCall:
  test %rax, %rax
  js 2f
  add %rax, (%rsp)
  cmp %rax, %rdx
  jne 1f
  mov 32(%rsp), %rsi
  mov 40(%rsp), %rdx
  test %rdx, %rdx
  jz 1f
  mov $20, %eax
  syscall
kAfterSecondCall:
  test %rax, %rax
  js 2f
  add %rax, (%rsp)
2:
  cmp $-100, %rax
  jg 1f
  mov %rax, (%rsp)
1:
  pop %rax
  pop %rsi
  pop %rdx
  pop %rcx
  lea 24+128(%rsp), %rsp
  jmp *%rcx)");
extern "C" __attribute__((visibility("hidden"))) const char kAfterFirstCall[], kAfterSecondCall[];

namespace {

constexpr uint64_t kRedZone = 128, kNoCall = -1;
constexpr long kRestart = -512;

struct Frame {
  uint64_t done, rsi, rdx, rip;
  uint64_t later_buffers, later_count;
  uint64_t number;
};
// server/host/stuck-thread.ts knows this layout too.
static_assert(sizeof(Frame) == 32 + 24);
static_assert(ENETDOWN == 100);

// Makes `rest` the write of what is left of the buffer in which a writev has ended.
bool SplitVector(pid_t tid, Frame& frame, user_regs_struct& rest) {
  for (uint64_t index = 0, skipped = frame.done; index < frame.rdx; index++) {
    auto buffer = Peek<iovec>(tid, frame.rsi + index * sizeof(iovec));
    if (!buffer) break;
    if (skipped < buffer->iov_len) {
      rest.orig_rax = SYS_write;
      rest.rsi = reinterpret_cast<uint64_t>(buffer->iov_base) + skipped;
      rest.rdx = buffer->iov_len - skipped;
      frame.later_buffers = frame.rsi + (index + 1) * sizeof(iovec);
      frame.later_count = frame.rdx - index - 1;
      return true;
    }
    skipped -= buffer->iov_len;
  }
  return false;
}

}  // namespace

bool IsWholeTransfer(const user_regs_struct& call) {
  // Where the two differ, the kernel has already wound the thread back for a restart, and rax is no result.
  if (call.rip != call.rcx) return false;
  auto flags = static_cast<int>(call.r10) & ~(MSG_NOSIGNAL | MSG_MORE);
  if (call.orig_rax == SYS_sendto) return (flags & ~MSG_WAITALL) == 0;
  if (call.orig_rax == SYS_recvfrom) return flags == MSG_WAITALL;
  return call.orig_rax == SYS_write || call.orig_rax == SYS_writev;
}

bool MayHaveRemainder(const user_regs_struct& call) {
  return static_cast<long>(call.rax) > 0 && (call.orig_rax == SYS_writev || call.rax < call.rdx);
}

bool EnterRemainder(pid_t tid, user_regs_struct& call) {
  Frame frame{call.rax, call.rsi, call.rdx, call.rip, 0, 0, call.orig_rax};
  user_regs_struct rest = call;
  rest.rsi += frame.done;
  rest.rdx -= frame.done;
  if (call.orig_rax == SYS_writev && !SplitVector(tid, frame, rest)) return false;
  uint64_t stub = PlaceStub(tid, kRemainderStub, kRemainderStubEnd);
  rest.rsp -= kRedZone + sizeof frame;
  if (!stub || !Poke(tid, rest.rsp, &frame, sizeof frame)) return false;
  rest.rip = rest.rcx = stub + (kAfterFirstCall - kRemainderStub);
  rest.rax = kRestartUnlessHandled;
  call = rest;
  return true;
}

bool LeaveRemainder(pid_t tid, user_regs_struct& call) {
  const char* place = call.orig_rax == SYS_writev ? kAfterSecondCall : kAfterFirstCall;
  if (!HasStubAt(tid, call.rip - (place - kRemainderStub), kRemainderStub, kRemainderStubEnd)) return false;
  auto frame = Peek<Frame>(tid, call.rsp);
  if (!frame) return false;
  auto result = static_cast<long>(call.rax);
  // After an error or the end of the stream, it is not to be tried again.
  call.orig_rax = result > 0 || result == -EINTR || result <= kRestart ? frame->number : kNoCall;
  call.rax = result <= -ENETDOWN && result > kRestart ? result : frame->done + std::max(result, 0l);
  call.rsi = frame->rsi;
  call.rdx = frame->rdx;
  call.rip = call.rcx = frame->rip;
  call.rsp += kRedZone + sizeof *frame;
  return true;
}
