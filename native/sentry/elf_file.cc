#include "elf_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace sentry {

ElfFile::ElfFile(int fd) {
  struct stat status;
  void* bytes = fstat(fd, &status) < 0 ? MAP_FAILED : mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (bytes == MAP_FAILED) return;
  bytes_ = static_cast<char*>(bytes);
  size_ = status.st_size;
}

ElfFile::~ElfFile() {
  if (bytes_) munmap(bytes_, size_);
}

template <typename T>
std::span<const T> ElfFile::Table(uint64_t offset, uint64_t count) const {
  if (offset > size_ || count > (size_ - offset) / sizeof(T)) return {};
  return {reinterpret_cast<const T*>(bytes_ + offset), count};
}

std::span<const char> ElfFile::Strings(uint64_t offset, uint64_t size) const {
  auto strings = Table<char>(offset, size);
  return strings.empty() || strings.back() == '\0' ? strings : strings.first(0);
}

bool ElfFile::IsValid() const {
  return size_ >= sizeof(Elf64_Ehdr) && Header().e_ident[EI_CLASS] == ELFCLASS64 && Header().e_machine == EM_X86_64;
}

uint64_t ElfFile::Find(std::span<const char* const> names) const {
  auto sections = Table<Elf64_Shdr>(Header().e_shoff, Header().e_shnum);
  for (const auto& table : sections) {
    if ((table.sh_type != SHT_DYNSYM && table.sh_type != SHT_SYMTAB) || table.sh_link >= sections.size()) continue;
    auto strings = Strings(sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size);
    for (const auto& symbol : Table<Elf64_Sym>(table.sh_offset, table.sh_size / sizeof(Elf64_Sym))) {
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= strings.size()) continue;
      const char* own = &strings[symbol.st_name];
      for (const char* name : names) {
        if (*own == *name && strcmp(own, name) == 0) return symbol.st_value;
      }
    }
  }
  return 0;
}

}  // namespace sentry
