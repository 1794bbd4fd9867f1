#include "device.h"

#include <algorithm>
#include <cstdio>

#include "executor.h"

namespace {

// As many as an H100 holds: 132 multiprocessors of 64.
constexpr size_t kResidentWaves = 132 * 64;
constexpr int kInstructionsPerTurn = 256, kTurnsPerRun = 32;

std::string Describe(const Arena& arena, const Wave& wave) {
  const Fault& fault = *wave.fault;
  const char* kinds[] = {"", "bad address", "misaligned address", "illegal instruction at"};
  Dim3 thread = Unflatten(wave.first_thread + fault.lane, wave.block->launch->block), block = wave.block->index;
  char text[400];
  int used = snprintf(text, sizeof text, "block(%u,%u,%u) thread(%u,%u,%u): ", block[0], block[1], block[2], thread[0],
                      thread[1], thread[2]);
  if (fault.code != MA_ASSERT_FAILED) {
    snprintf(text + used, sizeof text - used, "%s 0x%lx", kinds[fault.code], fault.address);
  } else {
    auto condition = arena.Find(fault.address) ? reinterpret_cast<const char*>(arena.Bytes(fault.address)) : "";
    snprintf(text + used, sizeof text - used, "assertion `%.256s' failed", condition);
  }
  return text;
}

}  // namespace

bool Device::HasWork() const {
  return debug ? !debug->is_suspended && (debug->only || !launches.empty()) : !launches.empty();
}

Wave* Device::FindWave(uint64_t id) {
  auto found = waves.find(id);
  return found == waves.end() ? nullptr : &found->second;
}

void Device::Resume(std::optional<std::vector<uint64_t>> only, uint64_t stepping) {
  if (!debug->events.empty()) return;
  if (only && stepping != MADBG_NO_WAVE) only->insert(only->begin(), stepping);
  // The rest of a round that a debugger cut short goes on, or the last waves would never get a turn.
  if (only || debug->only) round_.clear();
  debug->only = std::move(only);
  debug->is_suspended = false;
  debug->stepping = stepping;
  Wave* wave = FindWave(stepping);
  debug->step_has_begun = wave && wave->WaitsAtBarrier();
  if (wave) wave->passes_breakpoint = true;
}

void Device::Run() {
  if (round_.empty()) StartRound();
  for (int turn = 0; turn < kTurnsPerRun && !round_.empty(); turn++) {
    Wave* wave = FindWave(round_.front());
    round_.pop_front();
    if (wave && wave->IsRunnable()) RunWave(*wave);
    if (debug && (CheckStep() || debug->is_suspended)) return;
  }
  if (round_.empty()) EndRound();
}

void Device::StartRound() {
  if (debug && debug->only) {
    round_.assign(debug->only->begin(), debug->only->end());
    return;
  }
  StartBlocks(launches.front());
  for (const auto& [id, wave] : waves) round_.push_back(id);
}

// The other waves finish the round before an event suspends the device, as they run on for a moment on real ones.
void Device::EndRound() {
  if (!debug) return;
  auto can_run = [&](uint64_t id) { return FindWave(id) && FindWave(id)->IsRunnable(); };
  if (debug->only && debug->events.empty() && std::ranges::none_of(*debug->only, can_run)) {
    debug->events.push_back({MADBG_STALLED, 0, 0, 0, MADBG_NO_WAVE, 0});
  }
  if (!debug->events.empty()) debug->is_suspended = true;
}

void Device::StartBlocks(Launch& launch) {
  uint64_t threads = Volume(launch.block);
  while (launch.blocks_started < Volume(launch.grid) &&
         waves.size() + (threads + kLanes - 1) / kLanes <= kResidentWaves) {
    auto block = std::make_shared<Block>();
    block->launch = &launch;
    block->index = Unflatten(launch.blocks_started++, launch.grid);
    block->shared.resize(launch.module->shared.size);
    for (uint32_t first = 0; first < threads; first += kLanes) {
      last_wave_id_++;
      waves.try_emplace(waves.end(), last_wave_id_, last_wave_id_, block, first);
    }
  }
}

void Device::RunWave(Wave& wave) {
  static const std::vector<madbg_watch> kNoWatches;
  Executor executor(arena, debug ? debug->watches : kNoWatches, wave);
  bool is_stepping = debug && debug->stepping == wave.id;
  bool has_breakpoints = debug && !debug->breakpoints.empty();
  try {
    for (int left = is_stepping ? 1 : kInstructionsPerTurn; left > 0 && wave.IsRunnable(); left--) {
      if (has_breakpoints && !wave.passes_breakpoint && debug->breakpoints.contains(wave.pc)) {
        wave.passes_breakpoint = true;
        return Report(wave, {MADBG_BREAKPOINT, 0, 0, 0, wave.id, wave.pc});
      }
      auto& hits = executor.Step();
      wave.passes_breakpoint = false;
      wave.fault.reset();
      if (is_stepping) debug->step_has_begun = true;
      for (auto [watch, address, lanes] : hits)
        Report(wave, {MADBG_WATCH, uint32_t(std::bit_width(lanes) - 1), watch->space, lanes, wave.id, address});
    }
  } catch (const Fault& fault) {
    wave.fault = fault;
    wave.passes_breakpoint = true;
    if (!debug) return DeliverFault(wave);
    Report(wave, {MADBG_FAULT, uint32_t(fault.lane), uint32_t(fault.code), 0, wave.id, fault.address});
  }
  if (!wave.live) Retire(wave);
}

void Device::Report(Wave& wave, madbg_event event) {
  wave.is_held = true;
  debug->events.push_back(event);
  // At once, so that the watched memory holds what this wave left there.
  if (event.kind == MADBG_WATCH) debug->is_suspended = true;
}

// A step over a barrier ends when the barrier lets go.
bool Device::CheckStep() {
  Wave* wave = FindWave(debug->stepping);
  if (!debug->step_has_begun || (wave && wave->WaitsAtBarrier())) return false;
  if (wave) wave->passes_breakpoint = true;
  debug->events.push_back({MADBG_STEPPED, 0, 0, 0, debug->stepping, 0});
  debug->step_has_begun = false;
  return debug->is_suspended = true;
}

void Device::Retire(Wave& wave) {
  Launch& launch = *wave.block->launch;
  std::erase(wave.block->waves, &wave);
  if (wave.block->waves.empty()) launch.blocks_done++;
  waves.erase(wave.id);
  if (launch.blocks_done == Volume(launch.grid)) {
    launches.pop_front();
    round_.clear();
  }
}

void Device::DeliverFault(const Wave& wave) {
  if (!failure) failure = {wave.fault->code, Describe(arena, wave)};
  waves.clear();
  round_.clear();
  launches.pop_front();
}

void Device::EndDebugging() {
  debug.reset();
  for (auto& [id, wave] : waves) wave.is_held = false;
}
