// The state of running kernels.
#pragma once

#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <vector>

#include "../wire.h"
#include "module.h"

constexpr int kLanes = MADBG_LANES;
// A kernel returns to here, which ends the lane.
constexpr uint64_t kExitAddress = ~uint64_t{15};

using Dim3 = std::array<uint32_t, 3>;

inline uint64_t Volume(const Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }

inline Dim3 Unflatten(uint64_t index, const Dim3& size) {
  return {uint32_t(index % size[0]), uint32_t(index / size[0] % size[1]), uint32_t(index / size[0] / size[1])};
}

template <typename Action>
inline void ForLanes(uint32_t mask, Action action) {
  if (mask == ~0u) {
    for (int lane = 0; lane < kLanes; lane++) action(lane);
  } else {
    for (; mask; mask &= mask - 1) action(std::countr_zero(mask));
  }
}

struct Launch {
  uint64_t id;
  const Module* module;
  uint64_t entry;
  Dim3 grid, block;
  std::vector<uint8_t> params;
  uint64_t blocks_started = 0, blocks_done = 0;
};

struct Wave;

struct Block {
  Launch* launch;
  Dim3 index;
  std::vector<uint8_t> shared;
  std::vector<Wave*> waves;
};

struct Fault {
  int code, lane;
  uint64_t address;
};

// The lanes' stacks, interleaved in small chunks so that a shallow kernel touches few pages.
class LocalMemory {
 public:
  static constexpr uint64_t kChunk = 256;

  LocalMemory();
  LocalMemory(const LocalMemory&) = delete;
  ~LocalMemory();

  // Contiguous up to the end of the chunk.
  uint8_t* At(int lane, uint64_t offset) const {
    return bytes_ + (offset / kChunk * kLanes + lane) * kChunk + offset % kChunk;
  }

 private:
  uint8_t* bytes_;
};

// Lanes that have diverged keep their own pcs. The deepest and then lowest go first, which makes them meet again.
struct Wave {
  Wave(uint64_t id, std::shared_ptr<Block> block, uint32_t first_thread);

  bool IsRunnable() const { return active != 0 && !is_held; }
  bool WaitsAtBarrier() const { return live != 0 && active == 0; }
  // A block's waves have consecutive ids.
  uint64_t FirstOfBlock() const { return id - first_thread / kLanes; }
  // Chooses the active lanes. All lanes' pcs must be in `registers`.
  void Reconverge();
  // Lets the block's lanes go on if all that live have reached the barrier.
  void CheckBarrier();

  const uint64_t id;
  const std::shared_ptr<Block> block;
  const uint32_t first_thread;
  uint32_t live, active, at_barrier = 0;
  uint64_t pc;
  // The pcs of active lanes are stale.
  madbg_registers registers{};
  std::array<std::vector<madbg_call>, kLanes> calls;
  std::array<std::optional<uint64_t>, kLanes> reserved_value;
  LocalMemory local;

  // An event has stopped the wave until the device is next resumed.
  bool is_held = false;
  bool passes_breakpoint = false;
  std::optional<Fault> fault;
};
