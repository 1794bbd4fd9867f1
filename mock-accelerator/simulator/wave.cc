#include "wave.h"

#include <sys/mman.h>

#include <algorithm>

namespace {

constexpr size_t kLocalBytes = size_t{MADBG_LOCAL_SIZE} * kLanes;
enum Register { kReturnAddress = 1, kStackPointer = 2, kFirstArgument = 10 };

// Mapping anew for each wave would cost more than most waves take to run.
std::vector<uint8_t*> spare_locals;

}  // namespace

LocalMemory::LocalMemory() {
  if (!spare_locals.empty()) {
    bytes_ = spare_locals.back();
    spare_locals.pop_back();
    return;
  }
  void* mapping =
      mmap(nullptr, kLocalBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  madvise(mapping, kLocalBytes, MADV_NOHUGEPAGE);
  bytes_ = static_cast<uint8_t*>(mapping);
}

LocalMemory::~LocalMemory() { spare_locals.push_back(bytes_); }

Wave::Wave(uint64_t id, std::shared_ptr<Block> owner, uint32_t first_thread)
    : id(id), block(std::move(owner)), first_thread(first_thread), pc(block->launch->entry) {
  uint64_t count = std::min<uint64_t>(kLanes, Volume(block->launch->block) - first_thread);
  live = active = uint32_t((uint64_t{1} << count) - 1);
  std::ranges::fill(registers.x[kReturnAddress], kExitAddress);
  std::ranges::fill(registers.x[kStackPointer], MADBG_LOCAL_APERTURE + MADBG_LOCAL_SIZE);
  std::ranges::fill(registers.x[kFirstArgument], MADBG_PARAM_APERTURE);
  block->waves.push_back(this);
}

void Wave::Reconverge() {
  active = 0;
  size_t depth = 0;
  ForLanes(live & ~at_barrier, [&](int lane) {
    size_t lane_depth = calls[lane].size();
    if (!active || lane_depth > depth || (lane_depth == depth && registers.pc[lane] < pc)) {
      active = 0;
      depth = lane_depth;
      pc = registers.pc[lane];
    }
    if (lane_depth == depth && registers.pc[lane] == pc) active |= 1u << lane;
  });
  if (WaitsAtBarrier()) pc = registers.pc[std::countr_zero(live)];
}

void Wave::CheckBarrier() {
  if (std::ranges::any_of(block->waves, [](const Wave* wave) { return wave->active != 0; })) return;
  for (Wave* wave : block->waves) {
    ForLanes(wave->at_barrier, [&](int lane) { wave->registers.pc[lane] += 4; });
    wave->at_barrier = 0;
    wave->Reconverge();
  }
}
