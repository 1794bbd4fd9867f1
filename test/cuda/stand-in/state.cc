// The stand-in's calls that read and write warps, registers and memory.
#include <cstring>

#include "driver.h"

namespace {

// Clusters are rows of blocks.
u32 ClusterSize() { return TheScenario()["clusterSize"]; }
CuDim3 ClusterDim() { return ClusterSize() ? CuDim3{ClusterSize(), 1, 1} : CuDim3{}; }
CuDim3 ClusterIndex(const Warp& warp) { return {ClusterSize() ? warp.block / ClusterSize() : 0, 0, 0}; }
bool HasTargetBlock(const Warp& warp) { return warp.exception == CUDBG_EXCEPTION_CLUSTER_BLOCK_NOT_PRESENT; }
constexpr CuDim3 kTargetBlock = {7, 0, 0};
// All calls must agree on it: cuda-gdb aborts if an SM has the fault of a warp that it has not been shown.
bool IsListed(const Warp& warp) { return warp.IsLive() && driver->knows_kernel; }

CUDBGResult DeviceInfoSizes(u32, CUDBGDeviceInfoSizes* sizes) {
  // Attribute 20 of a warp is one that no header knows, and must be skipped by its size.
  *sizes = {4 << 20,
            sizeof(CUDBGDeviceInfo),
            {24, 24, 24},
            sizeof(CUDBGSMInfo),
            {8},
            sizeof(CUDBGWarpInfo),
            {4, 0, 4, 8, 12, 12, 12},
            8,
            {}};
  sizes->warpInfoAttributeSizes[20] = 5;
  return kOk;
}

CUDBGResult DeviceInfo(u32 dev, CUDBGDeviceInfoQueryType_t, void* buffer, u32, u32* used) {
  SUSPENDED(dev);
  *used = 0;
  auto put = [&](const auto& value) {
    memcpy(static_cast<char*>(buffer) + std::exchange(*used, *used + sizeof value), &value, sizeof value);
  };
  u64 active[3] = {}, faulted[3] = {gpu.has_exited_fault};
  std::map<u32, CUDBGSMInfo> sms;
  for (const Warp& warp : gpu.warps) {
    if (!IsListed(warp)) continue;
    active[warp.Sm() / 64] |= 1ull << warp.Sm() % 64;
    faulted[warp.Sm() / 64] |= u64{warp.exception != 0} << warp.Sm() % 64;
    sms[warp.Sm()].warpValidMask |= 1ull << warp.Slot();
    sms[warp.Sm()].warpBrokenMask |= u64{warp.is_broken} << warp.Slot();
  }
  put(CUDBGDeviceInfo{CUDBG_RESPONSE_TYPE_FULL, 0b110});
  put(active);
  put(faulted);
  for (const auto& [sm, info] : sms) {
    put(info);
    for (u32 slot = 0; slot < 64; slot++) {
      const Warp* warp = gpu.Find(sm, slot);
      if (!warp) continue;
      u32 flags =
          (warp->exception ? 0b1100 : 0) | (ClusterSize() ? 0b110000 : 0) | HasTargetBlock(*warp) << 6 | 1 << 20;
      put(CUDBGWarpInfo{kGrid, {warp->block, 0, 0}, {32 * warp->index, 0, 0}, ~0u, ~0u, flags});
      if (warp->exception) put(warp->exception), put(warp->Next().pc);
      if (ClusterSize()) put(ClusterIndex(*warp)), put(ClusterDim());
      if (HasTargetBlock(*warp)) put(kTargetBlock);
      put("skip");
      for (int lane = 0; lane < 32; lane++) put(warp->Pc());
    }
  }
  return kOk;
}

CUDBGResult WarpState(u32 dev, u32 sm, u32 slot, CUDBGWarpState* state) {
  WARP(dev, sm, slot);
  *state = {};
  state->gridId = kGrid;
  state->errorPC = warp->Next().pc;
  state->errorPCValid = warp->exception != 0;
  state->blockIdx.x = warp->block;
  state->clusterIdx = ClusterIndex(*warp);
  state->clusterDim = ClusterDim();
  state->clusterExceptionTargetBlockIdxValid = HasTargetBlock(*warp);
  state->clusterExceptionTargetBlockIdx = kTargetBlock;
  state->validLanes = state->activeLanes = ~0u;
  for (u32 lane = 0; lane < 32; lane++)
    state->lane[lane] = {warp->Pc(), {32 * warp->index + lane, 0, 0}, warp->exception};
  return kOk;
}

// Until it is written, a register holds its thread's index in the block. Other files come after the general one.
CUDBGResult Registers(u32 dev, u32 sm, u32 slot, u32 lane, u32 first, u32 count, const u32* in, u32* out) {
  WARP(dev, sm, slot);
  for (u32 i = 0, number = first; i < count; i++, number++) {
    u32 initial = number == 1 ? kStackPointer : number < 256 ? 32 * warp->index + lane : 0;
    u32& value = warp->registers.try_emplace({lane, number}, initial).first->second;
    if (in)
      value = in[i];
    else
      out[i] = value;
  }
  return kOk;
}

template <char space, bool writes>
CUDBGResult Private(u32 dev, u32 sm, u32 slot, u32 lane, u64 address,
                    std::conditional_t<writes, const void*, void*> buffer, u32 size) {
  WARP(dev, sm, slot);
  const u64 parameters[] = {kHeap + 0x100, kHeap, 5};
  u64 start = space == 'p' ? TheScenario().parameters : space == 'l' ? kStackPointer : 0;
  u64 end = space == 'p' ? start + 20 : space == 'l' ? 1 << 24 : 0x500;
  if (address < start || address + size > end) return CUDBG_ERROR_INVALID_MEMORY_ACCESS;
  u32 owner = space == 'p' ? 0 : warp->block << 10 | (space == 'l' ? 32 * warp->index + lane : 0);
  for (u32 i = 0; i < size; i++) {
    uint8_t initial = space == 'p' ? reinterpret_cast<const uint8_t*>(parameters)[address - start + i] : 0;
    uint8_t& byte = driver->memory.try_emplace({space, owner, address + i}, initial).first->second;
    if constexpr (writes)
      byte = static_cast<const uint8_t*>(buffer)[i];
    else
      static_cast<uint8_t*>(buffer)[i] = byte;
  }
  return kOk;
}

template <char space, bool writes>
CUDBGResult OfWarp(u32 dev, u32 sm, u32 slot, u64 address, std::conditional_t<writes, const void*, void*> buffer,
                   u32 size) {
  return Private<space, writes>(dev, sm, slot, 0, address, buffer, size);
}

template <bool writes>
CUDBGResult Global(u64 address, std::conditional_t<writes, const void*, void*> buffer, u32 size) {
  Entered entered;
  if (address < kHeap || address + size > kHeap + sizeof TheShared().heap) return CUDBG_ERROR_INVALID_MEMORY_ACCESS;
  char* bytes = reinterpret_cast<char*>(TheShared().heap) + (address - kHeap);
  if constexpr (writes)
    memcpy(bytes, buffer, size);
  else
    memcpy(buffer, bytes, size);
  return kOk;
}

template <bool writes>
CUDBGResult Generic(u32 dev, u32 sm, u32 slot, u32 lane, u64 address,
                    std::conditional_t<writes, const void*, void*> buffer, u32 size) {
  constexpr u64 kSharedWindow = 0x7fe000000000, kLocalWindow = 0x7fe001000000;
  if (address >> 24 == kSharedWindow >> 24)
    return OfWarp<'s', writes>(dev, sm, slot, address - kSharedWindow, buffer, size);
  if (address >> 32 == kHeap >> 32) return Global<writes>(address, buffer, size);
  return Private<'l', writes>(dev, sm, slot, lane, address - kLocalWindow, buffer, size);
}

}  // namespace

void AddState(CUDBGAPI_st& api) {
  api.getDeviceInfoSizes = DeviceInfoSizes;
  api.getDeviceInfo = DeviceInfo;
  api.readWarpState = WarpState;
  api.getGridInfo = [](u32, u64 grid, CUDBGGridInfo* info) {
    *info = {};
    info->dev = TheScenario().gpus - 1;
    info->gridId64 = kGrid;
    info->context = kContext + info->dev;
    info->module = kModule + info->dev;
    info->type = CUDBG_KNL_TYPE_APPLICATION;
    info->clusterDim = ClusterDim();
    info->functionEntry = TheScenario().path[0].pc;
    info->gridDim = {TheScenario().blocks, 1, 1};
    info->blockDim = {32 * TheScenario().warps_per_block, 1, 1};
    return grid == kGrid ? kOk : CUDBG_ERROR_INVALID_GRID;
  };
  api.readSmException = [](u32, u32, CUDBGException_t* exception, u64* pc, bool* is_valid) {
    *exception = CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS;
    return *pc = TheScenario().path.back().pc, *is_valid = true, kOk;
  };
  api.readCallDepth = [](u32 dev, u32 sm, u32 slot, u32, u32* depth) {
    WARP(dev, sm, slot);
    return *depth = warp->Reached().calls.size(), kOk;
  };
  api.readVirtualReturnAddress = [](u32 dev, u32 sm, u32 slot, u32, u32 level, u64* address) {
    WARP(dev, sm, slot);
    const auto& calls = warp->Reached().calls;
    return level < calls.size() ? (*address = calls[level], kOk) : CUDBG_ERROR_INVALID_CALL_LEVEL;
  };
  api.getGridStatus = [](u32 dev, u64, CUDBGGridStatus* status) {
    Entered entered;
    bool is_active = std::ranges::any_of(driver->gpus.at(dev).warps, &Warp::IsLive);
    return *status = is_active ? CUDBG_GRID_STATUS_ACTIVE : CUDBG_GRID_STATUS_TERMINATED, kOk;
  };
  api.readDeviceExceptionState = [](u32 dev, u64* mask, u32 words) {
    SUSPENDED(dev);
    std::fill_n(mask, words, 0);
    for (const Warp& warp : gpu.warps) mask[warp.Sm() / 64] |= u64{IsListed(warp) && warp.exception} << warp.Sm() % 64;
    return kOk;
  };
  api.getHostAddrFromDeviceAddr = [](u32, u64, u64*) { return CUDBG_ERROR_INVALID_MEMORY_SEGMENT; };
  api.getNumSMs = [](u32, u32* count) { return *count = kSms, kOk; };
  api.getNumWarps = [](u32, u32* count) { return *count = 64, kOk; };
  api.getNumLanes = [](u32, u32* count) { return *count = 32, kOk; };
  api.getNumRegisters = [](u32, u32* count) { return *count = 255, kOk; };
  api.getNumUniformRegisters = [](u32, u32* count) { return *count = 63, kOk; };
  api.readSyscallCallDepth = [](u32, u32, u32, u32, u32* depth) { return *depth = 0, kOk; };
  api.getManagedMemoryRegionInfo = [](u64, CUDBGMemoryInfo*, u32, u32* count) { return *count = 0, kOk; };
  api.readWarpResources = [](u32, u32, u32, CUDBGWarpResources* resources) {
    return *resources = {0x500, kRegisters}, kOk;
  };
  api.getNumPredicates = api.getNumUniformPredicates = [](u32, u32* count) { return *count = 8, kOk; };
  api.readRegisterRange60 = [](u32 d, u32 s, u32 w, u32 l, u32 first, u32 n, u32* out) {
    return Registers(d, s, w, l, first, n, nullptr, out);
  };
  api.writeRegister = [](u32 d, u32 s, u32 w, u32 l, u32 number, u32 in) {
    return Registers(d, s, w, l, number, 1, &in, nullptr);
  };
  api.readPredicates = [](u32 d, u32 s, u32 w, u32 l, u32 n, u32* out) {
    return Registers(d, s, w, l, 256, n, nullptr, out);
  };
  api.writePredicates = [](u32 d, u32 s, u32 w, u32 l, u32 n, const u32* in) {
    return Registers(d, s, w, l, 256, n, in, nullptr);
  };
  api.readUniformPredicates = [](u32 d, u32 s, u32 w, u32 n, u32* out) {
    return Registers(d, s, w, 0, 300, n, nullptr, out);
  };
  api.writeUniformPredicates = [](u32 d, u32 s, u32 w, u32 n, const u32* in) {
    return Registers(d, s, w, 0, 300, n, in, nullptr);
  };
  api.readUniformRegisterRange = [](u32 d, u32 s, u32 w, u32 first, u32 n, u32* out) {
    return Registers(d, s, w, 0, 400 + first, n, nullptr, out);
  };
  api.writeUniformRegister = [](u32 d, u32 s, u32 w, u32 number, u32 in) {
    return Registers(d, s, w, 0, 400 + number, 1, &in, nullptr);
  };
  api.readGlobalMemory = Global<false>, api.writeGlobalMemory = Global<true>;
  api.readGenericMemory = Generic<false>, api.writeGenericMemory = Generic<true>;
  api.readLocalMemory = Private<'l', false>, api.writeLocalMemory = Private<'l', true>;
  api.readSharedMemory = OfWarp<'s', false>, api.writeSharedMemory = OfWarp<'s', true>;
  api.readParamMemory = OfWarp<'p', false>, api.writeParamMemory = OfWarp<'p', true>;
}
