// Schedules launches and waves, with or without a debugger.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <unordered_set>

#include "wave.h"

// What a debugger has set up.
struct DebugState {
  bool is_suspended = true;
  std::unordered_set<uint64_t> breakpoints;
  std::vector<madbg_watch> watches;
  std::deque<madbg_event> events;
  // While set, only these waves run, and no block starts.
  std::optional<std::vector<uint64_t>> only;
  uint64_t stepping = MADBG_NO_WAVE;
  // The stepping wave has executed its instruction, or waits inside it at a barrier.
  bool step_has_begun = false;
};

struct LaunchFailure {
  int code;
  std::string text;
};

class Device {
 public:
  Device(int arena_fd, uint64_t arena_base) : arena(arena_fd, arena_base) {}

  bool HasWork() const;
  // Runs for a short while.
  void Run();
  void Resume(std::optional<std::vector<uint64_t>> only, uint64_t stepping);
  // Ends the running launch.
  void DeliverFault(const Wave& wave);
  Wave* FindWave(uint64_t id);
  // Without a debugger, faults end their launches.
  void EndDebugging();

  Arena arena;
  std::map<uint64_t, Module> modules;
  std::list<Launch> launches;
  std::map<uint64_t, Wave> waves;
  std::optional<LaunchFailure> failure;
  std::optional<DebugState> debug;

 private:
  void StartRound();
  void EndRound();
  void StartBlocks(Launch& launch);
  void RunWave(Wave& wave);
  void Retire(Wave& wave);
  void Report(Wave& wave, madbg_event event);
  bool CheckStep();

  // The waves that have yet to get their turn.
  std::deque<uint64_t> round_;
  uint64_t last_wave_id_ = MADBG_NO_WAVE;
};
