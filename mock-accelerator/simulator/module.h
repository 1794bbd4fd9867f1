// A kernel file, loaded into global memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "arena.h"

struct Span {
  uint64_t start = 0, size = 0;

  bool Has(uint64_t address) const { return address - start < size; }
};

struct Module {
  Module(Arena& arena, uint64_t id, std::string name, std::vector<uint8_t> image);
  Module(const Module&) = delete;
  ~Module();

  const uint64_t id;
  const std::string name;
  const std::vector<uint8_t> image;
  // The file is linked at 0, so the start of `whole` is also its bias.
  Span whole, code, constant, shared;
  std::map<std::string, uint64_t> kernels;

 private:
  void Link();

  Arena& arena_;
};
