// The requests of the host runtime.
#include <algorithm>
#include <string_view>
#include <utility>

#include "port.h"

namespace {

constexpr uint64_t kMaxGridExtent = (1ull << 31) - 1, kMaxGridDepth = 65535;

Module& ModuleOf(Device& device, const ma_request& request) {
  auto found = device.modules.find(request.address);
  if (found == device.modules.end()) throw Refusal("no such module is loaded");
  return found->second;
}

// The image comes in an allocation, which this frees.
int64_t Load(Device& device, const ma_request& request, const std::string& name) {
  static uint64_t last_id = 0;
  const Allocation* source = device.arena.Find(request.address);
  const uint8_t* bytes = device.arena.Bytes(request.address);
  std::vector<uint8_t> image(bytes,
                             bytes + (source && source->Covers(request.address, request.size) ? request.size : 0));
  device.arena.Free(request.address);
  last_id++;
  device.modules.try_emplace(last_id, device.arena, last_id, name, std::move(image));
  return last_id;
}

void Enqueue(Device& device, const ma_request& request, const std::string& kernel, std::span<const uint8_t> params) {
  static uint64_t last_id = 0;
  const Module& module = ModuleOf(device, request);
  Dim3 grid{request.grid.x, request.grid.y, request.grid.z}, block{request.block.x, request.block.y, request.block.z};
  if (!module.kernels.contains(kernel)) throw Refusal("the module has no kernel named " + kernel);
  if (std::ranges::max(block) > MA_MAX_BLOCK_THREADS || Volume(block) - 1 >= MA_MAX_BLOCK_THREADS) {
    throw Refusal("a block has 1 to 1024 threads");
  }
  if (grid[0] > kMaxGridExtent || std::max(grid[1], grid[2]) > kMaxGridDepth || Volume(grid) == 0) {
    throw Refusal("a grid has 1 to 2147483647 blocks in x, and 1 to 65535 in y and z");
  }
  if (request.size > MA_MAX_PARAMS) throw Refusal("a launch has at most 4096 bytes of parameters");
  device.launches.push_back(
      {++last_id, &module, module.kernels.at(kernel), grid, block, {params.begin(), params.end()}});
}

int64_t Perform(Device& device, const ma_request& request, std::span<const uint8_t> rest) {
  auto name_end = std::ranges::find(rest, 0);
  if (name_end == rest.end()) throw Refusal("malformed request");
  std::string name(rest.begin(), name_end);
  switch (request.command) {
    case MA_ALLOC:
      return device.arena.Allocate(request.size).start;
    case MA_FREE:
      if (auto allocation = device.arena.Find(request.address); allocation && allocation->module) {
        throw Refusal("that memory belongs to a module");
      }
      device.arena.Free(request.address);
      return 0;
    case MA_LOAD:
      return Load(device, request, name);
    case MA_UNLOAD: {
      Span code = ModuleOf(device, request).code;
      if (device.debug) std::erase_if(device.debug->breakpoints, [&](uint64_t address) { return code.Has(address); });
      device.modules.erase(request.address);
      return 0;
    }
    case MA_LAUNCH:
      Enqueue(device, request, name, {name_end + 1, rest.end()});
      return 0;
    default:
      throw Refusal("unknown request");
  }
}

Reply Failure(int code, std::string_view text) { return {-code, {text.begin(), text.end()}}; }

}  // namespace

bool WaitsForLaunches(const ma_request& request) {
  return request.command == MA_FREE || request.command == MA_UNLOAD || request.command == MA_SYNCHRONIZE;
}

Reply ServeHost(Device& device, const ma_request& request, std::span<const uint8_t> rest) {
  if (request.command == MA_SYNCHRONIZE) {
    auto failure = std::exchange(device.failure, std::nullopt);
    return failure ? Failure(failure->code, failure->text) : Reply{};
  }
  try {
    return {Perform(device, request, rest)};
  } catch (const Refusal& refusal) {
    return Failure(MA_FAILED, refusal.what());
  }
}
