// Outlives a tracer that is killed outright, and puts back the bytes that it changed in an attached program.
// It gets three descriptors: a pipe that ends with the tracer, the program's memory, and a journal of those bytes.
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace {

enum { kLifeline, kMemory, kJournal, kFirstOther };

struct Entry {
  uint64_t address;  // 0 in a free slot
  uint8_t original, ours;
};

}  // namespace

int main() {
  prctl(PR_SET_NAME, "accel-guardian");  // It is started by the number of a descriptor.
  syscall(SYS_close_range, kFirstOther, ~0u, 0);
  uint8_t byte;
  while (read(kLifeline, &byte, 1) > 0) continue;
  for (Entry entry; read(kJournal, &entry, sizeof entry) == sizeof entry;) {
    if (!entry.address || pread(kMemory, &byte, 1, entry.address) != 1 || byte != entry.ours) continue;
    if (pwrite(kMemory, &entry.original, 1, entry.address) < 0) return 1;
  }
}
