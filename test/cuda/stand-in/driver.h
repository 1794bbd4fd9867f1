// The state of the stand-in's half in the debugger, which the files of its calls share.
#pragma once

#include <deque>
#include <mutex>

#include "gpu.h"

using u32 = uint32_t;
using u64 = uint64_t;
constexpr CUDBGResult kOk = CUDBG_SUCCESS;
constexpr u64 kGrid = -7, kContext = 0x100, kModule = 0x200;

struct Driver {
  std::recursive_mutex mutex;
  std::vector<Gpu> gpus = std::vector<Gpu>(TheScenario().gpus);
  std::deque<CUDBGEvent> events;
  bool is_initialized = false, has_host_event = false, has_failed = false;
  // At an attach the warps of a kernel are listed only once its module has been replayed.
  bool knows_kernel = false;
  // A kernel that an attach finds stays as it is until a resume after the attach, however long that takes.
  bool keeps_kernel = false, is_attached = false;
  std::string surroundings;
  int port = -1;
  pid_t caller = 0;
  CUDBGNotifyNewEventCallback31 notify = nullptr;
  // Bytes that have been written, by space, owner and address.
  std::map<std::tuple<char, u32, u64>, uint8_t> memory;
};
inline Driver* driver;

// Held for the length of each call.
struct Entered {
  std::lock_guard<std::recursive_mutex> lock{driver->mutex};
  Entered() {
    if (!driver->caller) driver->caller = gettid();
    Require(gettid() == driver->caller && gettid() != getpid(), "all calls come from one thread, never the callback's");
    Require(driver->is_initialized, "initialize comes first");
    Require(!driver->has_failed, "no call follows an internal error");
  }
};

#define SUSPENDED(dev)             \
  Entered entered;                 \
  Gpu& gpu = driver->gpus.at(dev); \
  if (!Require(gpu.is_suspended, "a GPU is suspended before it is read or changed")) return CUDBG_ERROR_RUNNING_DEVICE
#define WARP(dev, sm, slot)        \
  SUSPENDED(dev);                  \
  Warp* warp = gpu.Find(sm, slot); \
  if (!warp) return CUDBG_ERROR_INVALID_WARP

void AddSession(CUDBGAPI_st& api);
void AddRunControl(CUDBGAPI_st& api);
void AddState(CUDBGAPI_st& api);
// Launches the kernel if the program has asked for that. Returns whether it runs.
bool StartKernel();
