#include "module.h"

#include <elf.h>

#include <cstring>
#include <span>

namespace {

constexpr uint64_t kMaxShared = 64 << 10, kMaxSize = 1ull << 31;

template <typename T>
std::span<const T> Table(const std::vector<uint8_t>& image, uint64_t offset, uint64_t size) {
  if (offset > image.size() || size > image.size() - offset || offset % alignof(T)) {
    throw Refusal("the module's file is cut short or damaged");
  }
  return {reinterpret_cast<const T*>(image.data() + offset), size / sizeof(T)};
}

std::span<const Elf64_Shdr> Sections(const std::vector<uint8_t>& image) {
  const Elf64_Ehdr& header = Table<Elf64_Ehdr>(image, 0, sizeof header)[0];
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_RISCV || header.e_type != ET_DYN) {
    throw Refusal("not a device module; build it with mockaccel-cc --device");
  }
  return Table<Elf64_Shdr>(image, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
}

std::string Name(const std::vector<uint8_t>& image, size_t table, size_t offset) {
  auto sections = Sections(image);
  if (table >= sections.size() || offset >= sections[table].sh_size) return "";
  auto names = Table<char>(image, sections[table].sh_offset, sections[table].sh_size).subspan(offset);
  return {names.data(), strnlen(names.data(), names.size())};
}

}  // namespace

Module::Module(Arena& arena, uint64_t id, std::string name, std::vector<uint8_t> file)
    : id(id), name(std::move(name)), image(std::move(file)), arena_(arena) {
  for (const auto& section : Sections(image)) {
    if (!(section.sh_flags & SHF_ALLOC)) continue;
    if (section.sh_addr > kMaxSize || section.sh_size > kMaxSize) throw Refusal("the module is larger than 2 GiB");
    whole.size = std::max(whole.size, section.sh_addr + section.sh_size);
  }
  Allocation& allocation = arena.Allocate(whole.size);
  allocation.module = this;
  whole.start = allocation.start;
  try {
    Link();
  } catch (const Refusal&) {
    arena.Free(whole.start);
    throw;
  }
}

Module::~Module() { arena_.Free(whole.start); }

void Module::Link() {
  auto sections = Sections(image);
  size_t section_names = Table<Elf64_Ehdr>(image, 0, sizeof(Elf64_Ehdr))[0].e_shstrndx;
  Span entries;
  for (const auto& section : sections) {
    if (!(section.sh_flags & SHF_ALLOC)) continue;
    Span span{whole.start + section.sh_addr, section.sh_size};
    std::string section_name = Name(image, section_names, section.sh_name);
    if (section_name == ".constant") constant = span;
    if (section_name == ".shared") shared = span;
    if (section_name == ".kernels") entries = span;
    if (section.sh_flags & SHF_EXECINSTR) {
      if (code.size == 0) code.start = span.start;
      code.size = std::max(code.start, span.start + span.size) - code.start;
    }
    if (section.sh_type == SHT_NOBITS) continue;
    memcpy(arena_.Bytes(span.start), Table<uint8_t>(image, section.sh_offset, span.size).data(), span.size);
  }
  if (shared.size > kMaxShared) throw Refusal("the module needs more than 64 KiB of shared memory");

  for (const auto& section : sections) {
    if (section.sh_type == SHT_RELA && section.sh_flags & SHF_ALLOC) {
      for (const auto& relocation : Table<Elf64_Rela>(image, section.sh_offset, section.sh_size)) {
        uint64_t value = whole.start + relocation.r_addend;
        bool fits = whole.size >= sizeof value && relocation.r_offset <= whole.size - sizeof value;
        if (ELF64_R_TYPE(relocation.r_info) != R_RISCV_RELATIVE || !fits)
          throw Refusal("the module is not fully linked");
        memcpy(arena_.Bytes(whole.start + relocation.r_offset), &value, sizeof value);
      }
    }
    if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM) {
      for (const auto& symbol : Table<Elf64_Sym>(image, section.sh_offset, section.sh_size)) {
        uint64_t address = whole.start + symbol.st_value;
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && entries.Has(address)) {
          kernels[Name(image, section.sh_link, symbol.st_name)] = address;
        }
      }
    }
  }
}
