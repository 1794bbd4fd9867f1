// What /proc says of a thread. One that has gone has no files, and its numbers are 0.
#pragma once
#include <dirent.h>
#include <sys/types.h>

#include <cstdint>
#include <cstdlib>

// A file under /proc/TID.
int OpenOf(pid_t tid, int flags, const char* name);

// A short text file under /proc/TID, which most often has a field on each line.
class Status {
 public:
  explicit Status(pid_t tid, const char* name = "status");
  const char* Text() const { return text_; }
  uint64_t Number(const char* field, int base = 10) const;
  bool HasSignal(const char* field, int signal) const { return Number(field, 16) >> (signal - 1) & 1; }
  // As `ps` shows it.
  char State() const { return *Find("State"); }

 private:
  const char* Find(const char* field) const;

  char text_[1 << 16];  // The list of groups comes before the signals, and may be long.
};

inline pid_t ProcessOf(pid_t tid) { return static_cast<pid_t>(Status(tid).Number("Tgid")); }

uint64_t AuxiliaryValue(pid_t pid, uint64_t type);

// For /proc or a directory of threads, which it closes.
template <typename Visit>
void ForEachId(int directory, Visit visit) {
  DIR* entries = fdopendir(directory);
  if (!entries) return;
  while (dirent* entry = readdir(entries)) {
    if (pid_t id = atoi(entry->d_name)) visit(id);
  }
  closedir(entries);
}
