// Outlives a tracer that is killed outright, and puts back the bytes that it changed in an attached program.
// It also sends again the signals that threads were held for, which the kernel drops.
// It gets three descriptors: a pipe that ends with the tracer, the program's memory, and a journal.
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

namespace {

enum { kLifeline, kMemory, kJournal, kFirstOther };

struct Entry {
  uint64_t place;  // A byte's address, or a signal's pid and tid. 0 in a free slot.
  uint8_t original, ours;
  uint64_t info[4];  // The start of a signal's siginfo_t, or zeros.
};

void SendAgain(const Entry& entry) {
  siginfo_t info = {};
  memcpy(&info, entry.info, sizeof entry.info);
  pid_t pid = entry.place >> 32, tid = entry.place;
  // Only the codes of sigqueue and of timers may be given by another process.
  if (syscall(SYS_rt_tgsigqueueinfo, pid, tid, info.si_signo, &info) < 0) syscall(SYS_tgkill, pid, tid, info.si_signo);
}

}  // namespace

int main() {
  prctl(PR_SET_NAME, "accel-guardian");  // It is started by the number of a descriptor.
  syscall(SYS_close_range, kFirstOther, ~0u, 0);
  uint8_t byte;
  while (read(kLifeline, &byte, 1) > 0) continue;
  bool has_failed = false;
  for (Entry entry; read(kJournal, &entry, sizeof entry) == sizeof entry;) {
    if (entry.info[0]) SendAgain(entry);
    if (entry.info[0] || !entry.place || pread(kMemory, &byte, 1, entry.place) != 1 || byte != entry.ours) continue;
    has_failed |= pwrite(kMemory, &entry.original, 1, entry.place) < 0;
  }
  return has_failed;
}
