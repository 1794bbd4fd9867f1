#include "loader_hook.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "stubs.h"

// It keeps all registers, since the loader's compiler may know that the function changes none. On the stack are the
// old action, the set of SIGTRAP at 32, and the old mask at 40.
DEFINE_STUB(kShelterStub, R"(
  .irp register, rax, rcx, rdx, rsi, rdi, r10, r11
  push %\register
  .endr
  .irp word, 0, 0x10, 0, 0, 0, 0
  push $\word
  .endr
  mov $8, %r10d
  mov $13, %eax  # sigaction(SIGTRAP, NULL, &action)
  mov $5, %edi
  xor %esi, %esi
  mov %rsp, %rdx
  syscall
  mov $14, %eax  # sigprocmask(SIG_UNBLOCK, &set, &mask)
  mov $1, %edi
  lea 32(%rsp), %rsi
  lea 40(%rsp), %rdx
  syscall
  call kShelteredHook
  xor %edx, %edx
  testb $0x10, 40(%rsp)
  jz 1f
  mov $14, %eax  # sigprocmask(SIG_BLOCK, &set, NULL)
  xor %edi, %edi
  syscall
1:
  cmpq $1, (%rsp)  # SIG_IGN
  jne 2f
  mov $13, %eax  # sigaction(SIGTRAP, &action, NULL)
  mov $5, %edi
  mov %rsp, %rsi
  syscall
2:
  add $48, %rsp
  .irp register, r11, r10, rdi, rsi, rdx, rcx, rax
  pop %\register
  .endr
  ret
  .balign 8, 0xcc
kShelteredHook:
  ret)");
extern "C" __attribute__((visibility("hidden"))) const char kShelteredHook[];

namespace {

constexpr uint64_t kPage = 4096, kFunctionAlignment = 16;
constexpr std::string_view kBranchMark = "\xf3\x0f\x1e\xfa";  // endbr64
// A return, and the start of filling that leaves room for a jump.
constexpr std::string_view kPaddedReturns[] = {"\xc3\x66\x66\x2e\x0f", "\xc3\x66\x2e\x0f\x1f", "\xc3\x0f\x1f\x84",
                                               "\xc3\x90\x90\x90\x90", "\xc3\xcc\xcc\xcc\xcc"};

struct [[gnu::packed]] Jump {
  uint8_t opcode;
  int32_t distance;
};

// The last `size` bytes of the last page of the segment with `function`, if the segment ends before them. Else 0.
uint64_t FindRoom(int memory, uint64_t base, uint64_t function, size_t size) {
  struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[16];
  } start;
  if (pread(memory, &start, sizeof start, base) != sizeof start || start.header.e_phoff != sizeof start.header)
    return 0;
  for (size_t i = 0; i < std::min<size_t>(start.header.e_phnum, std::size(start.segments)); i++) {
    const Elf64_Phdr& segment = start.segments[i];
    uint64_t first = base + segment.p_vaddr, end = first + segment.p_memsz, spare = -end % kPage;
    if (segment.p_type == PT_LOAD && function >= first && function < end) return spare >= size ? end + spare - size : 0;
  }
  return 0;
}

}  // namespace

uint64_t ShelterLoaderHook(int memory, uint64_t base, uint64_t function) {
  ssize_t size = kShelterStubEnd - kShelterStub;
  uint64_t stub = FindRoom(memory, base, function, size), sheltered = stub + (kShelteredHook - kShelterStub);
  char bytes[kFunctionAlignment];
  if (!stub || function % kFunctionAlignment || pread(memory, bytes, sizeof bytes, function) != sizeof bytes)
    return function;
  std::string_view code(bytes, sizeof bytes);
  if (code.starts_with(kBranchMark)) code.remove_prefix(kBranchMark.size());
  uint64_t at = function + (code.data() - bytes);
  Jump jump{0xe9, static_cast<int32_t>(stub - at - sizeof jump)};
  if (memcmp(code.data(), &jump, sizeof jump) == 0) return sheltered;
  bool has_room = std::ranges::any_of(kPaddedReturns, [&](std::string_view start) { return code.starts_with(start); });
  bool is_made = has_room && pwrite(memory, kShelterStub, size, stub) == size &&
                 pwrite(memory, &jump, sizeof jump, at) == sizeof jump;
  return is_made ? sheltered : function;
}
