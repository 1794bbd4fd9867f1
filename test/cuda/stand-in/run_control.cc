// The stand-in's calls that move warps, or say where they must stop.
#include "driver.h"

namespace {

CUDBGResult Resume(u32 dev) {
  Entered entered;
  Gpu& gpu = driver->gpus.at(dev);
  if (!std::exchange(gpu.is_suspended, false)) return CUDBG_ERROR_RUNNING_DEVICE;
  driver->keeps_kernel &= !driver->is_attached;
  for (Warp& warp : gpu.warps)
    if (warp.is_broken) gpu.Execute(warp);
  return kOk;
}

// As when the block's other warps wait for something else. The test ends that by making a file.
void WaitAtBarrier(u32 dev, u32 sm, u32 slot) {
  {
    Entered entered;
    const Warp* warp = driver->gpus.at(dev).Find(sm, slot);
    if (!TheScenario()["blocksAtBarrier"] || !warp || warp->Next().effect != Effect::kBarrier) return;
  }
  puts("a step is blocked");
  fflush(stdout);
  AwaitUnblock();
}

CUDBGResult SingleStep(u32 dev, u32 sm, u32 slot, u32, u32 count, u32, u64* mask) {
  WaitAtBarrier(dev, sm, slot);
  WARP(dev, sm, slot);
  *mask = 1ull << slot;
  if (TheScenario()["refusesAtBarrier"] && warp->Next().effect == Effect::kBarrier)
    return CUDBG_ERROR_WARP_RESUME_NOT_POSSIBLE;
  for (; count > 0 && warp->IsLive() && !warp->exception; count--) {
    for (Warp* other : gpu.Laggards(*warp)) {
      *mask |= 1ull << other->Slot();
      if (other->is_broken) gpu.Execute(*other);
      while (other->position < warp->position && !other->exception && !gpu.Run(*other)) continue;
    }
    gpu.Execute(*warp);
  }
  return kOk;
}

CUDBGResult ResumeWarpsUntil(u32 dev, u32 sm, u64 mask, u64 pc) {
  for (u32 slot = 0; slot < 64; slot++) {
    if (!(mask >> slot & 1)) continue;
    WARP(dev, sm, slot);
    if (!gpu.Laggards(*warp).empty()) return CUDBG_ERROR_WARP_RESUME_NOT_POSSIBLE;
    gpu.Execute(*warp);
    auto goes_on = [&] {
      return warp->IsLive() && warp->Pc() != pc && !warp->exception && gpu.Laggards(*warp).empty();
    };
    while (goes_on() && !gpu.Run(*warp)) continue;
  }
  return kOk;
}

bool HasCode(u32 dev, u64 address) { return address >> 32 == 0x7ff0 + dev && address % 16 == 0; }

}  // namespace

bool StartKernel() {
  Gpu& gpu = driver->gpus.back();
  bool runs = TheShared().kernel == Kernel::kRunning && !gpu.is_suspended;
  if (runs && gpu.warps.empty()) gpu.Launch();
  return runs;
}

void AddRunControl(CUDBGAPI_st& api) {
  api.resumeDevice = Resume;
  api.singleStepWarp = SingleStep;
  api.resumeWarpsUntilPC60 = ResumeWarpsUntil;
  api.suspendDevice = [](u32 dev) {
    Entered entered;
    StartKernel();
    Gpu& gpu = driver->gpus.at(dev);
    return gpu.is_suspended ? CUDBG_ERROR_SUSPENDED_DEVICE : (gpu.Suspend(), kOk);
  };
  api.getAdjustedCodeAddress = [](u32, u64 address, u64* adjusted, CUDBGAdjAddrAction action) {
    *adjusted = address + 16 * (static_cast<int>(action) - CUDBG_ADJ_CURRENT_ADDRESS + TheScenario()["adjustment"]);
    return kOk;
  };
  api.setBreakpoint = [](u32 dev, u64 address) {
    // cuda-gdb tries each GPU.
    if (!HasCode(dev, address)) return CUDBG_ERROR_INVALID_ADDRESS;
    SUSPENDED(dev);
    // It also sets one again after each batch of functions.
    return gpu.breakpoints.insert(address), kOk;
  };
  api.unsetBreakpoint = [](u32 dev, u64 address) {
    if (!HasCode(dev, address)) return CUDBG_ERROR_INVALID_ADDRESS;
    SUSPENDED(dev);
    return Require(gpu.breakpoints.erase(address), "only a breakpoint that is set is removed"), kOk;
  };
}
