#include "arena.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "../wire.h"

namespace {

constexpr uint64_t kPage = 4096;

// An unallocated page follows each allocation, so that an overrun faults instead of reaching the next one.
uint64_t Footprint(uint64_t size) { return (size + kPage - 1) / kPage * kPage + kPage; }

}  // namespace

Arena::Arena(int fd, uint64_t base) : fd_(fd), base_(base), gaps_{{base, MA_ARENA_SIZE}} {
  void* mapping = mmap(nullptr, MA_ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapping == MAP_FAILED) throw std::runtime_error("cannot map device memory");
  mapping_ = static_cast<uint8_t*>(mapping);
}

Allocation& Arena::Allocate(uint64_t size) {
  uint64_t needed = Footprint(std::min<uint64_t>(size, MA_ARENA_SIZE));
  auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) { return entry.second >= needed; });
  if (gap == gaps_.end()) throw Refusal("the device is out of memory");
  auto [start, room] = *gap;
  gaps_.erase(gap);
  if (room > needed) gaps_[start + needed] = room - needed;
  return allocations_[start] = {start, size};
}

void Arena::Free(uint64_t start) {
  auto found = allocations_.find(start);
  if (found == allocations_.end()) throw Refusal("that is not the start of a device allocation");
  uint64_t size = Footprint(found->second.size);
  allocations_.erase(found);
  fallocate(fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start - base_, size);
  if (auto next = gaps_.extract(start + size)) size += next.mapped();
  auto gap = gaps_.emplace(start, size).first;
  if (gap == gaps_.begin()) return;
  if (auto previous = std::prev(gap); previous->first + previous->second == start) {
    previous->second += size;
    gaps_.erase(gap);
  }
}

const Allocation* Arena::Find(uint64_t address) const {
  auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  const Allocation& candidate = std::prev(after)->second;
  return candidate.Covers(address, 1) ? &candidate : nullptr;
}

uint8_t* Arena::Bytes(uint64_t address) const { return mapping_ + (address - base_); }
