// The stand-in's GPU: warps that follow the scenario's path.
#pragma once

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <utility>

#include "shared.h"

constexpr uint32_t kSms = 132, kRegisters = 64, kStackPointer = 0xfffd40;

struct Warp {
  uint32_t block, index;
  size_t position = 0;
  // One that waits at a barrier has executed it, and does not hit a breakpoint there again.
  bool is_broken = false, is_waiting = false;
  CUDBGException_t exception = CUDBG_EXCEPTION_NONE;
  // Only what has been written, by lane and number.
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> registers = {};

  bool IsLive() const { return position < TheScenario().path.size(); }
  const Step& Next() const { return TheScenario().path[position]; }
  uint32_t Sm() const { return block % kSms; }
  uint32_t Slot() const { return block / kSms * TheScenario().warps_per_block + index; }
  // A faulted warp has run on a little, as real ones do.
  const Step& Reached() const { return TheScenario().path[position + (exception ? TheScenario()["overrun"] : 0)]; }
  uint64_t Pc() const { return Reached().pc; }
};

struct Gpu {
  bool is_suspended = false, has_exited_fault = false, has_reported_fault = false;
  std::set<uint64_t> breakpoints;
  // What device code has printed, which the runtime would show only when the kernel has ended.
  std::string printed;
  // By block, and then by index.
  std::vector<Warp> warps;

  void Launch() {
    for (uint32_t block = 0; block < TheScenario().blocks; block++)
      for (uint32_t index = 0; index < TheScenario().warps_per_block; index++) warps.push_back({block, index});
  }

  void Suspend() {
    is_suspended = true;
    if (!(TheShared().capabilities & CUDBG_DEBUGGER_CAPABILITY_FLUSH_PRINTF_ON_SUSPEND)) return;
    fputs(std::exchange(printed, "").c_str(), stdout);
    fflush(stdout);
  }

  Warp* Find(uint32_t sm, uint32_t slot) {
    uint32_t count = TheScenario().warps_per_block;
    size_t at = (slot / count * kSms + sm) * count + slot % count;
    return sm < kSms && at < warps.size() && warps[at].IsLive() ? &warps[at] : nullptr;
  }

  // The warps of its block that have yet to reach the barrier that it stands at.
  std::vector<Warp*> Laggards(const Warp& warp) {
    std::vector<Warp*> found;
    for (uint32_t i = 0; warp.Next().effect == Effect::kBarrier && i < TheScenario().warps_per_block; i++) {
      Warp& other = warps[warp.block * TheScenario().warps_per_block + i];
      if (other.position < warp.position) found.push_back(&other);
    }
    return found;
  }

  void Execute(Warp& warp) {
    const Step& step = warp.Next();
    warp.is_broken = false;
    has_exited_fault |= step.effect == Effect::kFaultAfterExit;
    if (step.effect == Effect::kPrint) printed += "printed by warp " + std::to_string(warp.index) + "\n";
    if (step.effect == Effect::kFault)
      warp.exception = static_cast<CUDBGException_t>(TheScenario()["exception"]);
    else if (step.effect == Effect::kSpin && TheShared().heap[0])
      warp.position = step.target;
    else if (!(warp.is_waiting = !Laggards(warp).empty()))
      warp.position++;
  }

  // Returns whether it has hit a breakpoint instead.
  bool Run(Warp& warp) {
    warp.is_broken = !warp.is_waiting && breakpoints.contains(warp.Next().pc);
    if (!warp.is_broken) Execute(warp);
    return warp.is_broken;
  }

  // One instruction of each warp. Returns whether the GPU must stop.
  bool Tick() {
    bool has_hit = false, has_fault = false;
    for (Warp& warp : warps) {
      if (warp.IsLive()) has_hit |= Run(warp);
      has_fault |= warp.exception || has_exited_fault;
    }
    if (has_fault && !has_reported_fault) return has_reported_fault = true;
    if (has_fault || std::ranges::none_of(warps, &Warp::IsLive)) {
      TheShared().kernel = has_fault ? Kernel::kFaulted : Kernel::kDone;
      warps.clear();
      has_exited_fault = has_reported_fault = false;
    }
    return has_hit;
  }
};
