#include "stubs.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "thread_files.h"

namespace {

constexpr size_t kWord = 8, kPage = 4096;

}  // namespace

bool Peek(pid_t tid, uint64_t address, void* into, size_t size) {
  for (size_t at = 0; at < size; at += kWord) {
    if (syscall(SYS_ptrace, long{PTRACE_PEEKDATA}, long{tid}, address + at, static_cast<char*>(into) + at) < 0)
      return false;
  }
  return true;
}

bool Poke(pid_t tid, uint64_t address, const void* from, size_t size) {
  for (size_t at = 0; at < size; at += kWord) {
    uint64_t word;
    memcpy(&word, static_cast<const char*>(from) + at, kWord);
    if (ptrace(PTRACE_POKEDATA, tid, address + at, word) < 0) return false;
  }
  return true;
}

bool HasStubAt(pid_t tid, uint64_t address, const char* start, const char* end) {
  for (; start < end; start += kWord, address += kWord) {
    auto word = Peek(tid, address);
    if (!word || memcmp(&*word, start, kWord) != 0) return false;
  }
  return true;
}

uint64_t PlaceStub(pid_t tid, const char* start, const char* end) {
  static constexpr char kZeros[kPage] = {};
  uint64_t vdso = AuxiliaryValue(tid, AT_SYSINFO_EHDR);
  auto header = Peek<Elf64_Ehdr>(tid, vdso);
  if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_X86_64) return 0;
  // The table of sections is the last thing in it.
  uint64_t used = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), spare = -used % kPage;
  size_t size = end - start;
  if (!header->e_shnum || size > spare) return 0;
  uint64_t address = vdso + used + spare - size;
  if (HasStubAt(tid, address, start, end)) return address;
  return HasStubAt(tid, address, kZeros, kZeros + size) && Poke(tid, address, start, size) ? address : 0;
}
