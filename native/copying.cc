// Copies a process's memory into a file. Read through /proc and written from one thread, a core takes as long as
// gcore's.
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>

#include "host_addon.h"

using namespace addon;

namespace {

constexpr size_t kPage = 4096;
// Small enough to stay in the processor's cache between the read and the write.
constexpr size_t kChunk = 512 << 10;

struct Copy {
  pid_t pid;
  uint64_t address, size;
  int fd;
  uint64_t offset;
  std::atomic<uint64_t> next = 0, written = 0;
  std::atomic<int> write_error = 0;
  std::atomic<bool> is_unreadable = false;

  // Pages of zeros stay holes.
  void Write(const char* bytes, size_t length, uint64_t at) {
    static const char zeros[kPage] = {};
    for (size_t start = 0, end = 0; start < length; start = end + kPage) {
      for (end = start; end < length && memcmp(bytes + end, zeros, kPage) != 0;) end += kPage;
      for (ssize_t count; start < end && !write_error; start += count, written += count) {
        if ((count = TEMP_FAILURE_RETRY(pwrite(fd, bytes + start, end - start, offset + at + start))) >= 0) continue;
        write_error = errno;
        return;
      }
    }
  }

  void Work() {
    auto buffer = std::make_unique_for_overwrite<char[]>(kChunk);
    for (uint64_t at; !write_error && !is_unreadable && (at = next.fetch_add(kChunk)) < size;) {
      size_t length = std::min<uint64_t>(kChunk, size - at);
      iovec local{buffer.get(), length}, remote{reinterpret_cast<void*>(address + at), length};
      if (process_vm_readv(pid, &local, 1, &remote, 1, 0) == static_cast<ssize_t>(length))
        Write(buffer.get(), length, at);
      else
        is_unreadable = true;
    }
  }
};

Napi::Value CopyMemory(const Napi::CallbackInfo& info) {
  Copy copy{Int(info[0]), Word(info[1]), Word(info[2]), Int(info[3]), Word(info[4])};
  // Writes to one file take turns, so more threads would not help. Where none can be started, this one does it all.
  auto other = std::async(std::launch::async | std::launch::deferred, [&] { copy.Work(); });
  copy.Work();
  other.wait();
  if (copy.write_error) return Napi::Number::New(info.Env(), -copy.write_error);
  return copy.is_unreadable ? info.Env().Undefined() : Napi::Number::New(info.Env(), copy.written);
}

}  // namespace

void ExportCopying(Napi::Object exports) { Export<CopyMemory>(exports, "copyMemory"); }
