// Clients look for symbols only in a process that has an executable. This one stands in where a dump comes without.
void _start(void) { __builtin_trap(); }

// By this note lldb knows a program for Linux, and so looks at the vDSO. The C library's start files would bring it.
__attribute__((section(".note.ABI-tag"), aligned(4), used)) static const struct {
  int name_size, size, type;
  char name[4];
  int system, version[3];
} abi_tag = {4, 16, 1, "GNU", 0, {3, 2, 0}};
