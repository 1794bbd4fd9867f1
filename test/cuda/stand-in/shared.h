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
#include <map>
#include <string>
#include <vector>

constexpr uint64_t kHeap = 0x7fd000000000;
constexpr uint32_t kCleanupFlags = 3, kRevision590 = 167;

enum class Kernel { kIdle, kRunning, kDone, kFaulted };

// What the two processes share. It has no lock, since the debugger may stop the program anywhere.
struct Shared {
  // The test writes these three, at the file's start: the next so many calls of this name fail with this result.
  char failing_call[56];
  uint32_t failure;
  std::atomic<uint32_t> failures_left;
  std::atomic<pid_t> program;
  std::atomic<uint32_t> capabilities;
  // The program's network namespace, and its CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.
  char surroundings[256];
  // The kind of a synchronous event that a thread of the program waits on, its GPU, and its module.
  std::atomic<uint32_t> event;
  std::atomic<int> loaded_stage;
  std::atomic<Kernel> kernel;
  std::atomic<bool> has_context, has_attach_stub, is_attach_state_clear, is_cleanup_requested;
  int32_t heap[256];
};

enum class Effect { kNone, kBarrier, kFault, kSpin, kFaultAfterExit, kPrint };

struct Step {
  uint64_t pc;
  Effect effect;
  // Where a spinning warp goes on while the first word of the heap is not 0.
  size_t target;
  std::vector<uint64_t> calls;
};

inline std::string PathOf(const std::string& name) { return getenv("STAND_IN_DIRECTORY") + ("/" + name); }

// ../stand-in.ts says what the settings mean.
struct Scenario {
  std::map<std::string, int64_t> settings;
  uint32_t gpus, blocks, warps_per_block, parameters, revision;
  std::vector<Step> path;

  int64_t operator[](const char* name) const { return settings.contains(name) ? settings.at(name) : 0; }

  Scenario() {
    std::ifstream in(PathOf("scenario"));
    for (std::string name; in >> name && name != "path";) in >> settings[name];
    gpus = settings["gpus"], blocks = settings["blocks"], warps_per_block = settings["warpsPerBlock"];
    parameters = settings["parameters"], revision = settings["revision"];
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

// The file `calls` has a line for each call that changes the driver's state, and for each event that is taken.
inline void Log(const std::string& line) {
  static int fd = open(PathOf("calls").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (write(fd, (line + "\n").data(), line.size() + 1) < 0) abort();
}

inline std::string Surroundings() {
  char network[64] = {};
  if (readlink("/proc/thread-self/ns/net", network, sizeof network - 1) < 0) abort();
  std::string all = network;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) all = all + " " + (getenv(name) ?: "unset");
  return all;
}

inline void Nap() { usleep(200); }

// The test makes the file.
inline void AwaitUnblock() {
  while (access(PathOf("unblocked").c_str(), F_OK)) usleep(5000);
}
