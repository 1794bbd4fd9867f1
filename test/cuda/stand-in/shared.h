// A stand-in for libcuda.so.1, for machines without a GPU. Like the real one it is loaded twice, by the program and by
// the debugger. It executes no instruction: each warp follows a path of pcs that the test has written. It holds the
// debugger to the documented rules of the API, and writes each breach to a file that the test looks at.
#pragma once

#include <cudadebugger.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <string>
#include <vector>

constexpr uint64_t kHeap = 0x7fd000000000;
constexpr uint32_t kCleanupFlags = 3;

enum class Kernel { kIdle, kRunning, kDone, kFaulted };

// What the two processes share. It has no lock, since the debugger may stop the program anywhere.
struct Shared {
  // The kind of a synchronous event that a thread of the program waits on, its GPU, and its module.
  std::atomic<uint32_t> event;
  std::atomic<int> loaded_stage;
  std::atomic<Kernel> kernel;
  std::atomic<bool> has_attach_stub, is_attach_state_clear, is_cleanup_requested;
  int32_t heap[256];
};

enum class Effect { kNone, kBarrier, kFault, kSpin, kFaultAfterExit };

struct Step {
  uint64_t pc;
  Effect effect;
  // Where a spinning warp goes on while the first word of the heap is not 0.
  size_t target;
  std::vector<uint64_t> calls;
};

inline std::string PathOf(const std::string& name) { return getenv("STAND_IN_DIRECTORY") + ("/" + name); }

struct Scenario {
  uint32_t major, gpus, blocks, warps_per_block, parameters, extra_modules;
  int initialize_result, is_lazy, fails_internally;
  std::vector<Step> path;

  Scenario() {
    std::ifstream in(PathOf("scenario"));
    in >> major >> gpus >> blocks >> warps_per_block >> parameters >> extra_modules;
    in >> initialize_result >> is_lazy >> fails_internally;
    int effect;
    size_t depth;
    for (Step step; in >> step.pc >> effect >> step.target >> depth; path.push_back(step)) {
      step.effect = static_cast<Effect>(effect);
      step.calls.resize(depth);
      for (uint64_t& call : step.calls) in >> call;
    }
  }
};

inline const Scenario& TheScenario() {
  static const Scenario* scenario = new Scenario;
  return *scenario;
}

inline Shared& TheShared() {
  static void* memory = [] {
    int fd = open(PathOf("shared").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (ftruncate(fd, sizeof(Shared)) != 0) abort();
    return mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  }();
  return *static_cast<Shared*>(memory);
}

inline bool Require(bool holds, const std::string& rule) {
  if (!holds) std::ofstream(PathOf("breaches"), std::ios::app) << rule << "\n";
  return holds;
}

inline void Nap() { usleep(200); }
