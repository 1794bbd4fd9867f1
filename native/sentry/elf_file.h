// The little that the sentry needs of a program's file.
#pragma once
#include <elf.h>

#include <cstdint>
#include <span>

namespace sentry {

class ElfFile {
 public:
  explicit ElfFile(int fd);  // Closes it.
  ElfFile(const ElfFile&) = delete;
  ~ElfFile();

  // False for a file that is unreadable, or not for x86-64. Nothing else may be asked of that.
  bool IsValid() const;
  uint64_t Entry() const { return Header().e_entry; }
  // The value of a symbol that the file defines under any of these names, or 0.
  uint64_t Find(std::span<const char* const> names) const;
  uint64_t Find(const char* name) const { return Find({&name, 1}); }

 private:
  const Elf64_Ehdr& Header() const { return *reinterpret_cast<const Elf64_Ehdr*>(bytes_); }
  // These are empty where the file is too short, or the last string has no end.
  template <typename T>
  std::span<const T> Table(uint64_t offset, uint64_t count) const;
  std::span<const char> Strings(uint64_t offset, uint64_t size) const;

  char* bytes_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sentry
