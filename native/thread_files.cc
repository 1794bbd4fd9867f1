#include "thread_files.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>

namespace {

size_t ReadOf(pid_t tid, const char* name, void* into, size_t capacity) {
  int fd = OpenOf(tid, O_RDONLY, name);
  ssize_t size = read(fd, into, capacity);
  close(fd);
  return std::max<ssize_t>(size, 0);
}

}  // namespace

int OpenOf(pid_t tid, int flags, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
  return open(path, flags | O_CLOEXEC);
}

Status::Status(pid_t tid, const char* name) { text_[ReadOf(tid, name, text_, sizeof text_ - 1)] = '\0'; }

const char* Status::Find(const char* field) const {
  char label[32];
  int length = snprintf(label, sizeof label, "\n%s:\t", field);
  const char* line = strstr(text_, label);
  return line ? line + length : "0";
}

uint64_t Status::Number(const char* field, int base) const { return strtoull(Find(field), nullptr, base); }

uint64_t AuxiliaryValue(pid_t pid, uint64_t type) {
  Elf64_auxv_t entries[64] = {};
  ReadOf(pid, "auxv", entries, sizeof entries);
  auto entry = std::ranges::find(entries, type, &Elf64_auxv_t::a_type);
  return entry == std::end(entries) ? 0 : entry->a_un.a_val;
}
