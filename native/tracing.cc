// ptrace, wait and memory access. These run at every stop, so they return -errno: a throw costs microseconds.
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "host_addon.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

Value Result(const CallbackInfo& info, long result) {
  return Napi::Number::New(info.Env(), result < 0 ? -errno : result);
}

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

// Waking a sleeping core costs more than most stops take to arrive, so this yields for a while before it sleeps.
// __WNOTHREAD leaves alone the children of other threads, such as a vendor library's.
Value Wait(const CallbackInfo& info) {
  using namespace std::chrono;
  constexpr microseconds kSpin(100), kLongestNap(2000);
  pid_t tid = Int(info[0]);
  microseconds timeout(Word(info[1]));
  int* status = info[2].As<Napi::Int32Array>().Data();
  for (auto start = steady_clock::now();;) {
    pid_t result = waitpid(tid, status, __WALL | __WNOTHREAD | WNOHANG);
    if (result != 0) return Result(info, result);
    auto waited = duration_cast<microseconds>(steady_clock::now() - start);
    if (waited >= timeout) return Result(info, 0);
    if (waited < kSpin) {
      sched_yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / 4, kLongestNap));
    }
  }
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

// Whether a traced thread's stop raises SIGCHLD. An exit always does.
Value SignalChildStops(const CallbackInfo& info) {
  struct sigaction action;
  sigaction(SIGCHLD, nullptr, &action);
  action.sa_flags = info[0].ToBoolean() ? action.sa_flags & ~SA_NOCLDSTOP : action.sa_flags | SA_NOCLDSTOP;
  return Result(info, sigaction(SIGCHLD, &action, nullptr));
}

}  // namespace

void ExportTracing(Napi::Object exports) {
  Export<Ptrace>(exports, "ptrace");
  Export<TransferRegisterSet>(exports, "transferRegisterSet");
  Export<Wait>(exports, "wait");
  Export<SignalChildStops>(exports, "signalChildStops");
  Export<ReadAt>(exports, "readAt");
  Export<WriteAt>(exports, "writeAt");
  Export<SignalThread>(exports, "signalThread");
}
