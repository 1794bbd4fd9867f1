// Has a thread transfer the rest of the bytes of a system call that was cut short, and then return the whole count.
// These change `call`, the thread's registers just after that system call, and the caller stores them.
#pragma once
#include <sys/types.h>
#include <sys/user.h>

// The kernel turns it back into EINTR if a handler does run.
constexpr long kRestartUnlessHandled = -514;

// Whether it is a write, writev, send, or recv with MSG_WAITALL. All else here is for those.
bool IsWholeTransfer(const user_regs_struct& call);

// Whether it may have moved only some of its bytes.
bool MayHaveRemainder(const user_regs_struct& call);

// Returns false if there is none, or no way to send the thread there.
bool EnterRemainder(pid_t tid, user_regs_struct& call);

// Takes a thread back to the program's own call, with the count so far, so that signal handlers and reports see its
// true stack. Returns false if it is not in a remainder.
bool LeaveRemainder(pid_t tid, user_regs_struct& call);
