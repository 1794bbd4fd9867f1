// ptrace, wait, memory access and packets. These run at every stop, so they return -errno: a throw costs microseconds.
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "host_addon.h"

using namespace addon;
using namespace std::chrono;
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

// Waking a sleeping core costs more than most stops and packets take to arrive, so this yields the core instead of
// sleeping. Beside a busy process each yield loses a whole time slice, and then it is better to sleep for a while.
template <typename Test>
bool SpinUntil(Test test, microseconds limit) {
  constexpr microseconds kLostSlice(1000), kRest(20000);
  static steady_clock::time_point rests_until;
  for (auto start = steady_clock::now(), now = start; !test();) {
    if (now - start >= limit || now < rests_until) return false;
    sched_yield();
    auto before = std::exchange(now, steady_clock::now());
    if (now - before > kLostSlice) rests_until = now + kRest;
  }
  return true;
}

// __WNOTHREAD leaves alone the children of other threads, such as a vendor library's.
Value Wait(const CallbackInfo& info) {
  constexpr microseconds kSpin(100), kLongestNap(2000);
  pid_t tid = Int(info[0]), result;
  microseconds timeout(Word(info[1]));
  int* status = info[2].As<Napi::Int32Array>().Data();
  auto has_changed = [&] { return (result = waitpid(tid, status, __WALL | __WNOTHREAD | WNOHANG)) != 0; };
  auto start = steady_clock::now();
  for (bool done = SpinUntil(has_changed, std::min(timeout, kSpin)); !done && timeout > kSpin; done = has_changed()) {
    auto waited = duration_cast<microseconds>(steady_clock::now() - start);
    if (waited >= timeout) break;
    std::this_thread::sleep_for(std::min(waited / 4, kLongestNap));
  }
  return Result(info, result);
}

Value ReceiveSoon(const CallbackInfo& info) {
  int socket = Int(info[0]);
  Bytes into = View(info[1]);
  pollfd input{socket, POLLIN, 0};
  bool has_come = SpinUntil([&] { return poll(&input, 1, 0) > 0; }, microseconds(Word(info[2])));
  return Result(info, has_come ? recv(socket, into.data, into.size, MSG_DONTWAIT) : 0);
}

Value SendNow(const CallbackInfo& info) {
  Bytes bytes = View(info[1]);
  return Result(info, send(Int(info[0]), bytes.data, Word(info[2]), MSG_DONTWAIT | MSG_NOSIGNAL));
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
  Export<ReceiveSoon>(exports, "receiveSoon");
  Export<SendNow>(exports, "sendNow");
  Export<ReadAt>(exports, "readAt");
  Export<WriteAt>(exports, "writeAt");
  Export<SignalThread>(exports, "signalThread");
}
