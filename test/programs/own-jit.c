// A JIT compiler's side of the debugger interface, for the program or for a library. It registers an ELF file.
#include <stdint.h>
#include <stdio.h>

struct entry {
  struct entry *next, *previous;
  const char* file;
  uint64_t size;
};

struct {
  uint32_t version, action;
  struct entry *relevant, *first;
} __jit_debug_descriptor = {1};

__attribute__((noinline)) void __jit_debug_register_code(void) { __asm__ volatile(""); }

__attribute__((constructor)) static void register_file(int argc, char** argv) {
  static char image[1 << 16];
  static struct entry entry = {.file = image};
  entry.size = fread(image, 1, sizeof image, fopen(argv[argc - 1], "r"));
  __jit_debug_descriptor.action = 1;
  __jit_debug_descriptor.relevant = __jit_debug_descriptor.first = &entry;
  __jit_debug_register_code();
}
