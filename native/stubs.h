// A stub is a few instructions of ours that a traced thread runs by itself. So it ends well even if the tracer has
// gone.
#pragma once
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>

// Defines the bytes from NAME to NAMEEnd. They fill whole words.
#define DEFINE_STUB(NAME, CODE)                                                                              \
  asm(".pushsection .rodata\n.balign 8\n" #NAME ":\n" CODE "\n.balign 8, 0xcc\n" #NAME "End:\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char NAME[], NAME##End[]

// These are for a stopped thread, and for whole words. They fail in a process that is not dumpable.
bool Peek(pid_t tid, uint64_t address, void* into, size_t size);
bool Poke(pid_t tid, uint64_t address, const void* from, size_t size);

template <typename T = uint64_t>
std::optional<T> Peek(pid_t tid, uint64_t address) {
  T value;
  return Peek(tid, address, &value, sizeof value) ? std::optional(value) : std::nullopt;
}

bool HasStubAt(pid_t tid, uint64_t address, const char* start, const char* end);

// Puts it in the unused end of the vDSO, the one piece of code that every process has. Returns its address, or 0.
uint64_t PlaceStub(pid_t tid, const char* start, const char* end);
