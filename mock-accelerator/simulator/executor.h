// Executes RV64IMAF instructions for the active lanes of a wave.
#pragma once

#include <optional>
#include <vector>

#include "wave.h"

struct WatchHit {
  const madbg_watch* watch;
  uint64_t address;
  uint32_t lanes;
};

class Executor {
 public:
  Executor(const Arena& arena, const std::vector<madbg_watch>& watches, Wave& wave);

  // One instruction. Throws Fault, before it has had any effect.
  const std::vector<WatchHit>& Step();

 private:
  uint32_t Field(int low, int width) const { return instruction_ >> low & ((1u << width) - 1); }
  uint32_t Funct3() const { return Field(12, 3); }
  uint32_t Funct7() const { return Field(25, 7); }
  int64_t Immediate() const { return int32_t(instruction_) >> 20; }
  int64_t StoreImmediate() const { return (Immediate() & ~31) | Field(7, 5); }
  uint64_t X1(int lane) const { return wave_.registers.x[Field(15, 5)][lane]; }
  uint64_t X2(int lane) const { return wave_.registers.x[Field(20, 5)][lane]; }
  uint32_t FloatBits(int field, int lane) const { return wave_.registers.f[Field(field, 5)][lane]; }
  float F1(int lane) const { return std::bit_cast<float>(FloatBits(15, lane)); }
  float F2(int lane) const { return std::bit_cast<float>(FloatBits(20, lane)); }

  template <typename Compute>
  void SetX(Compute compute);
  template <typename Compute>
  void SetFloatBits(Compute compute);
  template <typename Compute>
  void SetF(Compute compute);
  template <typename Compute>
  void Jump(Compute destination);
  template <typename T>
  T At(int lane) const;

  [[noreturn]] void Raise(int code, int lane, uint64_t address) const;
  [[noreturn]] void Illegal() const;
  uint8_t* Translate(int lane, uint64_t address, uint64_t size, bool is_write);
  void CheckWatches(int lane, uint32_t space, uint64_t address, uint64_t size, bool is_write);
  // Checks every active lane's access, and leaves the results in `places_`.
  void Locate(int64_t offset, uint64_t size, bool is_write);

  // Returns whether the instruction chose the lanes' next pcs itself.
  bool Execute();
  template <typename U>
  void Integer(bool has_immediate);
  void Load();
  void Store(bool is_float);
  template <typename U>
  void Atomic();
  void FusedMultiplyAdd();
  void Float();
  void Convert(bool to_float);
  void ReadControlRegister();
  void Call(bool is_indirect);
  bool Custom();

  const Arena& arena_;
  const std::vector<madbg_watch>& watches_;
  Wave& wave_;
  const Launch& launch_;
  const Module& module_;
  uint32_t instruction_ = 0;
  const Allocation* recent_ = nullptr;
  std::array<uint8_t*, kLanes> places_;
  std::vector<WatchHit> watch_hits_;
};
