// Global memory: what is allocated, and what kernels may do with it.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>

// A request of the host runtime that cannot be met.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Module;

struct Allocation {
  uint64_t start, size;
  // Set where the allocation holds a module.
  const Module* module = nullptr;

  bool Covers(uint64_t address, uint64_t count) const {
    return address - start < size && count <= size - (address - start);
  }
};

class Arena {
 public:
  Arena(int fd, uint64_t base);

  // Zeroed.
  Allocation& Allocate(uint64_t size);
  void Free(uint64_t start);
  const Allocation* Find(uint64_t address) const;
  const std::map<uint64_t, Allocation>& Allocations() const { return allocations_; }
  uint8_t* Bytes(uint64_t address) const;

 private:
  int fd_;
  uint64_t base_;
  uint8_t* mapping_;
  std::map<uint64_t, Allocation> allocations_;
  // Start and size.
  std::map<uint64_t, uint64_t> gaps_;
};
