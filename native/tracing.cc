// ptrace, memory access and replies. These run at every stop, so they return -errno: a throw costs microseconds.
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "fatal_signals.h"
#include "host_addon.h"
#include "interrupted_wait.h"
#include "loader_hook.h"
#include "set_user_id.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// The raw system call stores what PEEK requests read in `data`, like every other request.
Value Ptrace(const CallbackInfo& info) {
  auto argument = [](const Value& value) {
    return value.IsTypedArray() ? reinterpret_cast<uint64_t>(View(value).data) : Word(value);
  };
  return Result(info,
                syscall(SYS_ptrace, long{Int(info[0])}, long{Int(info[1])}, argument(info[2]), argument(info[3])));
}

Value TransferRegisterSet(const CallbackInfo& info) {
  Bytes bytes = View(info[3]);
  iovec range{bytes.data, bytes.size};
  long result = syscall(SYS_ptrace, Word(info[0]), Word(info[1]), Word(info[2]), &range);
  return Result(info, result < 0 ? result : static_cast<long>(range.iov_len));
}

Value SendNow(const CallbackInfo& info) {
  Bytes bytes = View(info[1]);
  return Result(info, write(Int(info[0]), bytes.data, std::min<size_t>(Word(info[2]), bytes.size)));
}

Value ReadNow(const CallbackInfo& info) {
  Bytes bytes = View(info[1]);
  return Result(info, read(Int(info[0]), bytes.data, bytes.size));
}

// pread and pwrite refuse the upper half of the address space, where [vsyscall] lies; lseek on /proc/PID/mem does not.
Value ReadAt(const CallbackInfo& info) {
  Bytes bytes = View(info[1]);
  auto position = static_cast<off_t>(Word(info[2]));
  if (position >= 0) return Result(info, pread(Int(info[0]), bytes.data, bytes.size, position));
  lseek(Int(info[0]), position, SEEK_SET);
  return Result(info, read(Int(info[0]), bytes.data, bytes.size));
}

Value WriteAt(const CallbackInfo& info) {
  Bytes bytes = View(info[1]);
  return Result(info, pwrite(Int(info[0]), bytes.data, bytes.size, Word(info[2])));
}

Value SignalThread(const CallbackInfo& info) { return Result(info, tgkill(Int(info[0]), Int(info[1]), Int(info[2]))); }

Value ResumeWait(const CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), ResumeInterruptedWait(Int(info[0]), static_cast<TimedWait>(Int(info[1]))));
}

Value Finish(const CallbackInfo& info) {
  FinishTransfer(Int(info[0]), Int(info[1]));
  return info.Env().Undefined();
}

Value RepeatExec(const CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), RepeatExecForPrivileges(Int(info[0])));
}

Value ShelterHook(const CallbackInfo& info) {
  return Napi::BigInt::New(info.Env(), ShelterLoaderHook(Int(info[0]), Word(info[1]), Word(info[2])));
}

Value IsFatalSignal(const CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), std::ranges::count(kFatalSignals, Int(info[0])) > 0);
}

}  // namespace

void ExportTracing(Napi::Object exports) {
  Export<Ptrace>(exports, "ptrace");
  Export<TransferRegisterSet>(exports, "transferRegisterSet");
  Export<SendNow>(exports, "sendNow");
  Export<ReadNow>(exports, "readNow");
  Export<ReadAt>(exports, "readAt");
  Export<WriteAt>(exports, "writeAt");
  Export<SignalThread>(exports, "signalThread");
  Export<ResumeWait>(exports, "resumeInterruptedWait");
  Export<Finish>(exports, "finishTransfer");
  Export<RepeatExec>(exports, "repeatExecForPrivileges");
  Export<ShelterHook>(exports, "shelterLoaderHook");
  Export<IsFatalSignal>(exports, "isFatalSignal");
}
