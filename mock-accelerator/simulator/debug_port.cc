// The operations of the debug API.
#include <algorithm>
#include <bit>
#include <ranges>

#include "port.h"

namespace {

struct Error {
  int number;
};

template <typename T>
std::vector<T> Records(std::span<const uint8_t> input) {
  std::vector<T> records(input.size() / sizeof(T));
  std::ranges::copy(input.first(records.size() * sizeof(T)), reinterpret_cast<uint8_t*>(records.data()));
  return records;
}

// As many as fit, from index `first` on.
template <typename Items, typename Describe>
Reply Page(Items&& items, uint64_t first, Describe describe) {
  Reply reply;
  for (const auto& item : items | std::views::drop(first)) {
    auto record = describe(item);
    if (reply.data.size() + sizeof record > MADBG_MAX_DATA) break;
    reply.Append(&record, sizeof record);
  }
  return reply;
}

madbg_module DescribeModule(const Module& module) {
  madbg_module record{module.id,           module.whole.start,    module.whole.size,
                      module.image.size(), module.constant.start, module.constant.size,
                      module.shared.start, module.shared.size,    {}};
  // The end of a long path says more than its start.
  size_t kept = std::min(module.name.size(), sizeof record.name - 1);
  module.name.copy(record.name, kept, module.name.size() - kept);
  return record;
}

madbg_launch DescribeLaunch(const Launch& launch) {
  madbg_launch record{launch.id, launch.module->id, launch.entry, launch.blocks_done, {}, {}};
  std::ranges::copy(launch.grid, record.grid);
  std::ranges::copy(launch.block, record.block);
  return record;
}

madbg_wave DescribeWave(const Wave& wave) {
  madbg_wave record{wave.id,     wave.block->launch->id, wave.pc, {}, wave.first_thread, wave.live,
                    wave.active, wave.at_barrier,        0};
  std::ranges::copy(wave.block->index, record.block);
  return record;
}

class Operation {
 public:
  Operation(Device& device, const madbg_request& request, std::span<const uint8_t> input)
      : device_(device), debug_(*device.debug), request_(request), input_(input) {}

  Reply Perform() {
    bool is_memory = request_.operation == MADBG_READ_MEMORY || request_.operation == MADBG_WRITE_MEMORY;
    bool needs_suspension = request_.operation >= MADBG_WAVES && !(is_memory && request_.space <= MADBG_CONSTANT);
    if (needs_suspension && !debug_.is_suspended) throw Error{EBUSY};
    switch (request_.operation) {
      case MADBG_SUSPEND:
        debug_.is_suspended = true;
        return {};
      case MADBG_RESUME:
        device_.Resume(request_.count ? std::nullopt : std::optional(Records<uint64_t>(input_)), request_.wave);
        return {};
      case MADBG_TAKE_EVENTS:
        return TakeEvents();
      case MADBG_MODULES:
        return Page(std::ranges::subrange(device_.modules.lower_bound(request_.address), device_.modules.end()) |
                        std::views::values | std::views::take(request_.count),
                    0, DescribeModule);
      case MADBG_MODULE_IMAGE:
        return Image();
      case MADBG_LAUNCHES:
        return Page(device_.launches, request_.address, DescribeLaunch);
      case MADBG_WAVES:
        return Waves();
      case MADBG_READ_WAVE:
        return ReadWave();
      case MADBG_READ_COLUMN:
        return ReadColumn();
      case MADBG_COMMON_STACKS:
        return CommonStacks();
      case MADBG_WRITE_REGISTER:
        return WriteRegister();
      case MADBG_CALL_STACKS:
        return CallStacks({});
      case MADBG_READ_MEMORY:
        return ReadMemory({}, 1u << request_.lane % kLanes);
      case MADBG_READ_ALL_LOCALS:
        return ReadMemory({}, ~0u);
      case MADBG_WRITE_MEMORY:
        return WriteMemory();
      case MADBG_INSERT_BREAKPOINT:
        debug_.breakpoints.insert(request_.address);
        return {};
      case MADBG_REMOVE_BREAKPOINT:
        debug_.breakpoints.erase(request_.address);
        return {};
      case MADBG_SET_WATCHES:
        return SetWatches();
      case MADBG_DELIVER_FAULT:
        if (!TheWave().fault) throw Error{EINVAL};
        device_.DeliverFault(TheWave());
        return {};
      case MADBG_ALLOCATIONS:
        return Page(device_.arena.Allocations() | std::views::values |
                        std::views::filter([](const Allocation& each) { return !each.module; }),
                    request_.address, [](const Allocation& each) {
                      return madbg_allocation{each.start, each.size};
                    });
      default:
        throw Error{EINVAL};
    }
  }

 private:
  Wave& TheWave() {
    Wave* wave = device_.FindWave(request_.wave);
    if (!wave || request_.lane >= kLanes) throw Error{ESRCH};
    return *wave;
  }

  Reply TakeEvents() {
    if (!debug_.is_suspended) return {};
    Reply reply = Page(debug_.events, 0, std::identity());
    for (size_t taken = 0; taken < reply.data.size(); taken += sizeof(madbg_event)) {
      if (Wave* wave = device_.FindWave(debug_.events.front().wave)) wave->is_held = false;
      debug_.events.pop_front();
    }
    return reply;
  }

  // A block's memory outlives the wave that named it, so it is known by the block's first wave.
  Reply SetWatches() {
    auto watches = Records<madbg_watch>(input_);
    for (madbg_watch& watch : watches) {
      Wave* wave = device_.FindWave(watch.wave);
      if (watch.space == MADBG_SHARED && wave) watch.wave = wave->FirstOfBlock();
    }
    debug_.watches = std::move(watches);
    return {};
  }

  Reply Image() {
    auto found = device_.modules.find(request_.wave);
    if (found == device_.modules.end() || request_.address > found->second.image.size()) throw Error{EINVAL};
    auto rest = std::span(found->second.image).subspan(request_.address);
    Reply reply;
    reply.Append(rest.data(), std::min<size_t>({rest.size(), request_.count, MADBG_MAX_DATA}));
    return reply;
  }

  Reply Waves() {
    auto& waves = device_.waves;
    auto [first, last] =
        request_.wave ? waves.equal_range(request_.wave) : std::pair(waves.lower_bound(request_.address), waves.end());
    return Page(std::ranges::subrange(first, last) | std::views::values, 0, DescribeWave);
  }

  Reply ReadWave() {
    Wave& wave = TheWave();
    ForLanes(wave.active, [&](int lane) { wave.registers.pc[lane] = wave.pc; });
    Reply reply;
    reply.data.reserve(MADBG_MAX_DATA);
    reply.Append(&wave.registers, sizeof wave.registers);
    return CallStacks(ReadMemory(std::move(reply), ~0u));
  }

  Reply ReadColumn() {
    uint64_t at = request_.address, size = request_.count;
    bool is_local = request_.space == MADBG_LOCAL;
    bool fits = is_local ? at < MADBG_LOCAL_SIZE && at % LocalMemory::kChunk + size <= LocalMemory::kChunk
                         : at < 64 && size == (at < 32 ? 8 : 4);
    if (!fits || size == 0) throw Error{EINVAL};
    Reply reply;
    reply.data.reserve(MADBG_MAX_DATA);
    for (Wave* wave = &TheWave(); wave && reply.data.size() + size * kLanes <= MADBG_MAX_DATA;
         wave = device_.FindWave(wave->id + 1)) {
      if (is_local)
        ForLanes(~0u, [&](int lane) { reply.Append(wave->local.At(lane, at), size); });
      else
        reply.Append(at < 32 ? static_cast<void*>(wave->registers.x[at]) : wave->registers.f[at - 32], size * kLanes);
    }
    return reply;
  }

  Reply WriteRegister() {
    madbg_registers& registers = TheWave().registers;
    uint64_t number = request_.address;
    if (number == 0 || number >= 64 || input_.size() != (number < 32 ? 8 : 4)) throw Error{EINVAL};
    void* place = number < 32 ? static_cast<void*>(&registers.x[number][request_.lane])
                              : &registers.f[number - 32][request_.lane];
    memcpy(place, input_.data(), input_.size());
    return {};
  }

  static bool AppendIfItFits(Reply& reply, const std::vector<madbg_call>& calls) {
    uint64_t count = calls.size();
    if (reply.data.size() + sizeof count + count * sizeof(madbg_call) > MADBG_MAX_DATA) return false;
    reply.Append(&count, sizeof count);
    reply.Append(calls.data(), count * sizeof(madbg_call));
    return true;
  }

  Reply CallStacks(Reply reply) {
    for (const auto& calls : TheWave().calls | std::views::drop(request_.lane)) {
      if (!AppendIfItFits(reply, calls)) break;
    }
    return reply;
  }

  Reply CommonStacks() {
    auto is_same = [](madbg_call a, madbg_call b) {
      return a.return_address == b.return_address && a.stack_pointer == b.stack_pointer;
    };
    Reply reply;
    for (Wave* wave = &TheWave(); wave && wave->live; wave = device_.FindWave(wave->id + 1)) {
      const auto& first = wave->calls[std::countr_zero(wave->live)];
      bool is_common = true;
      ForLanes(wave->live, [&](int lane) { is_common &= std::ranges::equal(first, wave->calls[lane], is_same); });
      if (!is_common || !AppendIfItFits(reply, first)) break;
    }
    return reply;
  }

  // The bytes that lie together from `address` on; empty where there are none.
  std::span<uint8_t> Contiguous(int lane, uint64_t address) {
    auto from = [&](std::vector<uint8_t>& space) { return std::span(space).subspan(std::min(address, space.size())); };
    switch (request_.space) {
      case MADBG_LOCAL:
        if (address >= MADBG_LOCAL_SIZE) return {};
        return {TheWave().local.At(lane, address), LocalMemory::kChunk - address % LocalMemory::kChunk};
      case MADBG_SHARED:
        return from(TheWave().block->shared);
      case MADBG_PARAM:
        return from(TheWave().block->launch->params);
      case MADBG_GLOBAL:
      case MADBG_CONSTANT: {
        const Allocation* allocation = device_.arena.Find(address);
        if (!allocation) return {};
        Span span{allocation->start, allocation->size};
        if (allocation->module && allocation->module->shared.size)
          span.size = allocation->module->shared.start - span.start;
        if (request_.space == MADBG_CONSTANT) span = allocation->module ? allocation->module->constant : Span{};
        return {device_.arena.Bytes(address), span.Has(address) ? span.start + span.size - address : 0};
      }
      default:
        throw Error{EINVAL};
    }
  }

  // Visits the range piece by piece, and returns how much of it there is.
  template <typename Visit>
  size_t ForPieces(int lane, size_t size, Visit visit) {
    size_t done = 0;
    while (done < size) {
      auto piece = Contiguous(lane, request_.address + done);
      if (piece.empty()) break;
      piece = piece.first(std::min(piece.size(), size - done));
      visit(piece, done);
      done += piece.size();
    }
    return done;
  }

  Reply ReadMemory(Reply reply, uint32_t lanes) {
    size_t before = reply.data.size();
    size_t size = std::min<size_t>(request_.count, (MADBG_MAX_DATA - before) / std::popcount(lanes));
    ForLanes(lanes, [&](int lane) {
      ForPieces(lane, size, [&](std::span<uint8_t> piece, size_t) { reply.Append(piece.data(), piece.size()); });
    });
    if (reply.data.size() == before && size > 0) throw Error{EFAULT};
    return reply;
  }

  Reply WriteMemory() {
    if (ForPieces(request_.lane, input_.size(), [](auto, size_t) {}) < input_.size()) throw Error{EFAULT};
    ForPieces(request_.lane, input_.size(),
              [&](std::span<uint8_t> piece, size_t at) { memcpy(piece.data(), input_.data() + at, piece.size()); });
    return {};
  }

  Device& device_;
  DebugState& debug_;
  const madbg_request& request_;
  std::span<const uint8_t> input_;
};

}  // namespace

Reply ServeDebugger(Device& device, const madbg_request& request, std::span<const uint8_t> input) {
  try {
    return Operation(device, request, input).Perform();
  } catch (const Error& error) {
    return {-error.number};
  }
}
