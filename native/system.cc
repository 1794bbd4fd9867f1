// System calls that Node lacks, away from the hot paths.
#include <cpuid.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host_addon.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// The one that a shell knows the server by. The tracer leaves it at an attach.
const pid_t kStartingGroup = getpgrp();

Value Cpuid(const CallbackInfo& info) {
  unsigned eax, ebx, ecx, edx;
  __cpuid_count(Int(info[0]), Int(info[1]), eax, ebx, ecx, edx);
  auto result = Napi::Object::New(info.Env());
  result.Set("eax", eax);
  result.Set("ebx", ebx);
  result.Set("ecx", ecx);
  return result;
}

Value EnabledXsaveFeatures(const CallbackInfo& info) {
  unsigned eax, ebx, ecx, edx;
  __cpuid(1, eax, ebx, ecx, edx);
  if (!(ecx & bit_OSXSAVE)) return Napi::Number::New(info.Env(), 0);
  asm("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  return Napi::Number::New(info.Env(), eax);
}

Value HasShadowStacks(const CallbackInfo& info) {
  const int kShadowStackStatus = 0x5005;
  unsigned eax, ebx, ecx, edx;
  unsigned long features;
  bool has_them = syscall(SYS_arch_prctl, kShadowStackStatus, &features) == 0 &&
                  __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_SHSTK);
  return Napi::Boolean::New(info.Env(), has_them);
}

Value NewSession(const CallbackInfo& info) { return Napi::Boolean::New(info.Env(), setsid() >= 0); }

// A group in the background is stopped for a write to its terminal, where that is set to TOSTOP.
Value NewGroup(const CallbackInfo& info) {
  signal(SIGTTOU, SIG_IGN);
  return Napi::Boolean::New(info.Env(), setpgid(0, 0) == 0);
}

Value LimitUnacknowledgedTime(const CallbackInfo& info) {
  unsigned milliseconds = Int(info[1]);
  int result = setsockopt(Int(info[0]), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
  return Napi::Boolean::New(info.Env(), result == 0);
}

Value OpenTerminal(const CallbackInfo& info) {
  int fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0 || grantpt(fd) < 0 || unlockpt(fd) < 0) throw SystemError(info.Env(), "cannot open a terminal", errno);
  auto result = Napi::Object::New(info.Env());
  result.Set("fd", fd);
  result.Set("path", ptsname(fd));
  return result;
}

Value PassTerminal(const CallbackInfo& info) {
  auto group = [&](int index) { return Int(info[index]) ? Int(info[index]) : kStartingGroup; };
  sigset_t output, previous;
  sigemptyset(&output);
  sigaddset(&output, SIGTTOU);
  pthread_sigmask(SIG_BLOCK, &output, &previous);
  bool passed = tcgetpgrp(STDIN_FILENO) == group(0) && tcsetpgrp(STDIN_FILENO, group(1)) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return Napi::Boolean::New(info.Env(), passed);
}

Value OpenInRoot(const CallbackInfo& info) {
  std::string path = Text(info[1]);
  open_how how{};
  how.flags = Int(info[2]) | O_CLOEXEC;
  how.mode = how.flags & O_CREAT ? Int(info[3]) & 07777 : 0;
  how.resolve = RESOLVE_IN_ROOT;
  int root = open(Text(info[0]).c_str(), O_PATH | O_CLOEXEC);
  long fd = root < 0 ? -1 : syscall(SYS_openat2, root, path.c_str(), &how, sizeof how);
  int error = errno;
  if (root >= 0) close(root);
  if (fd < 0) throw SystemError(info.Env(), "cannot open " + path, error);
  return Napi::Number::New(info.Env(), fd);
}

Value OpenMemoryFile(const CallbackInfo& info) {
  int fd = memfd_create("accel-server", MFD_CLOEXEC);
  if (fd < 0) throw SystemError(info.Env(), "cannot make a file in memory", errno);
  return Napi::Number::New(info.Env(), fd);
}

// Node's own pipes are sockets, which a command cannot open as /dev/stdout.
Value OpenPipe(const CallbackInfo& info) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) throw SystemError(info.Env(), "cannot make a pipe", errno);
  auto result = Napi::Object::New(info.Env());
  result.Set("reading", ends[0]);
  result.Set("writing", ends[1]);
  return result;
}

Value SetAlarm(const CallbackInfo& info) {
  alarm(Int(info[0]));
  return info.Env().Undefined();
}

}  // namespace

void ExportSystem(Napi::Object exports) {
  Export<Cpuid>(exports, "cpuid");
  Export<EnabledXsaveFeatures>(exports, "enabledXsaveFeatures");
  Export<HasShadowStacks>(exports, "hasShadowStacks");
  Export<NewSession>(exports, "newSession");
  Export<NewGroup>(exports, "newGroup");
  Export<LimitUnacknowledgedTime>(exports, "limitUnacknowledgedTime");
  Export<OpenTerminal>(exports, "openTerminal");
  Export<PassTerminal>(exports, "passTerminal");
  Export<OpenInRoot>(exports, "openInRoot");
  Export<OpenPipe>(exports, "openPipe");
  Export<SetAlarm>(exports, "setAlarm");
  Export<OpenMemoryFile>(exports, "openMemoryFile");
}
