// The stand-in's half in the debugger: the table of calls.
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>
#include <deque>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>

#include "gpu.h"

namespace {

using u32 = uint32_t;
using u64 = uint64_t;
constexpr CUDBGResult kOk = CUDBG_SUCCESS;
constexpr u64 kGrid = -7;

struct Driver {
  std::recursive_mutex mutex;
  std::vector<Gpu> gpus = std::vector<Gpu>(TheScenario().gpus);
  std::deque<CUDBGEvent> events;
  bool is_initialized = false, has_read_event = false, has_host_event = false, has_failed = false;
  int port = -1;
  pid_t caller = 0;
  CUDBGNotifyNewEventCallback31 notify = nullptr;
  // Bytes that have been written, by space, owner and address.
  std::map<std::tuple<char, u32, u64>, uint8_t> memory;
};
Driver* driver;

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

// Module 0 has the kernel that runs.
std::string Image(u32 gpu, u32 module) {
  std::string own = "image-" + std::to_string(gpu) + "-" + std::to_string(TheShared().loaded_stage);
  std::ifstream in(PathOf(module ? "extra-" + std::to_string(module) : own));
  return {std::istreambuf_iterator<char>(in), {}};
}

CUDBGEvent Event(CUDBGEventKind kind, u32 gpu, u32 index) {
  CUDBGEvent event = {kind, {}};
  u64 context = 0x100 + gpu, module = 0x200 + gpu + (index << 16), handle = 0x300 + gpu + (index << 16);
  if (kind == CUDBG_EVENT_CTX_CREATE)
    event.cases.contextCreate = {gpu, 1, context};
  else if (kind == CUDBG_EVENT_FUNCTIONS_LOADED)
    event.cases.functionsLoaded = {gpu, 1, context, module};
  else if (kind == CUDBG_EVENT_INTERNAL_ERROR)
    event.cases.internalError = {CUDBG_ERROR_INTERNAL};
  else if (kind == CUDBG_EVENT_ELF_IMAGE_UNLOADED)
    event.cases.elfImageUnloaded = {gpu, context, module, 0, handle};
  else
    event.cases.elfImageLoaded = {gpu, context, module, Image(gpu, index).size(), handle, 0};
  return event;
}

// Returns whether the kernel runs.
bool StartKernel() {
  Gpu& gpu = driver->gpus.back();
  bool runs = TheShared().kernel == Kernel::kRunning && !gpu.is_suspended;
  if (runs && gpu.warps.empty()) gpu.Launch();
  return runs;
}

void Serve() {
  for (;; Nap()) {
    std::unique_lock lock(driver->mutex);
    if (!driver->is_initialized || !driver->notify) continue;
    size_t before = driver->events.size();
    if (u32 event = TheShared().event; event && !driver->has_host_event) {
      driver->has_host_event = true;
      driver->events.push_back(Event(static_cast<CUDBGEventKind>(event & 0xff), event >> 8 & 0xff, event >> 16));
    }
    Gpu& gpu = driver->gpus.back();
    if (StartKernel() && gpu.Tick()) {
      for (Gpu& each : driver->gpus) each.is_suspended = true;
      driver->events.push_back({CUDBG_EVENT_ALL_DEVICES_SUSPENDED, {}});
    }
    if (driver->events.size() > before) driver->notify(nullptr);
  }
}

CUDBGResult Initialize() {
  if (TheScenario().initialize_result) return static_cast<CUDBGResult>(TheScenario().initialize_result);
  Require(cudbgApiClientPid == static_cast<u32>(getpid()), "the debugger's own copy is told its pid");
  if (!driver) {
    driver = new Driver;
    // The real library opens a port too.
    driver->port = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    if (bind(driver->port, reinterpret_cast<sockaddr*>(&address), sizeof address) || listen(driver->port, 1)) abort();
    std::thread(Serve).detach();
  }
  std::lock_guard lock(driver->mutex);
  driver->is_initialized = true;
  return kOk;
}

CUDBGResult Finalize() {
  Entered entered;
  socklen_t size = 0;
  bool can_tell = getsockopt(driver->port, SOL_SOCKET, SO_GET_FILTER, nullptr, &size) == 0;
  Require(!can_tell || size > 0, "the library's port is confined");
  driver->is_initialized = driver->has_host_event = false;
  driver->gpus.assign(TheScenario().gpus, {});
  driver->events.clear();
  return kOk;
}

CUDBGResult NextEvent(CUDBGEventQueueType queue, CUDBGEvent* event) {
  Entered entered;
  if (queue == CUDBG_EVENT_QUEUE_TYPE_ASYNC || driver->events.empty()) return CUDBG_ERROR_NO_EVENT_AVAILABLE;
  *event = driver->events.front();
  driver->events.pop_front();
  driver->has_read_event = true;
  driver->has_failed = event->kind == CUDBG_EVENT_INTERNAL_ERROR;
  return kOk;
}

CUDBGResult Acknowledge() {
  Entered entered;
  Require(std::exchange(driver->has_read_event, false), "only events that have been read are acknowledged");
  auto is_host = [](const CUDBGEvent& event) { return event.kind != CUDBG_EVENT_ALL_DEVICES_SUSPENDED; };
  if (std::ranges::none_of(driver->events, is_host) && std::exchange(driver->has_host_event, false))
    TheShared().event = 0;
  return kOk;
}

CUDBGResult Resume(u32 dev) {
  Entered entered;
  Gpu& gpu = driver->gpus.at(dev);
  if (!std::exchange(gpu.is_suspended, false)) return CUDBG_ERROR_RUNNING_DEVICE;
  for (Warp& warp : gpu.warps)
    if (warp.is_broken) gpu.Execute(warp);
  return kOk;
}

CUDBGResult SingleStep(u32 dev, u32 sm, u32 slot, u32, u32, u32, u64* mask) {
  WARP(dev, sm, slot);
  *mask = 1ull << slot;
  for (Warp* other : gpu.Laggards(*warp)) {
    *mask |= 1ull << other->Slot();
    if (other->is_broken) gpu.Execute(*other);
    while (other->position < warp->position && !other->exception && !gpu.Run(*other)) continue;
  }
  gpu.Execute(*warp);
  return kOk;
}

CUDBGResult DeviceInfoSizes(u32, CUDBGDeviceInfoSizes* sizes) {
  // Attribute 20 of a warp is one that no header knows, and must be skipped by its size.
  *sizes = {4 << 20, sizeof(CUDBGDeviceInfo), {24, 24, 24}, sizeof(CUDBGSMInfo),
            {8},     sizeof(CUDBGWarpInfo),   {4, 0, 4, 8}, 8,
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
    if (!warp.IsLive()) continue;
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
      put(CUDBGWarpInfo{
          kGrid, {warp->block, 0, 0}, {32 * warp->index, 0, 0}, ~0u, ~0u, (warp->exception ? 0b1100u : 0) | 1 << 20});
      if (warp->exception) put(warp->exception), put(warp->Next().pc);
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
  state->validLanes = state->activeLanes = ~0u;
  for (u32 lane = 0; lane < 32; lane++)
    state->lane[lane] = {warp->Pc(), {32 * warp->index + lane, 0, 0}, warp->exception};
  return kOk;
}

// Until it is written, a register holds its thread's index in the block. Other files come after the general one.
CUDBGResult Registers(u32 dev, u32 sm, u32 slot, u32 lane, u32 first, u32 count, const u32* in, u32* out) {
  WARP(dev, sm, slot);
  if (first < 256 && !Require(first + count <= kRegisters, "only allocated registers are used"))
    return CUDBG_ERROR_INVALID_ARGS;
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
  constexpr u64 kLocalWindow = 0x7fe001000000;
  return Private<'l', writes>(dev, sm, slot, lane, address - kLocalWindow, buffer, size);
}

void AddSession(CUDBGAPI_st& api) {
  api.initialize = Initialize;
  api.finalize = Finalize;
  api.getNextEvent = NextEvent;
  api.acknowledgeSyncEvents = Acknowledge;
  api.setNotifyNewEventCallback31 = [](CUDBGNotifyNewEventCallback31 notify, void*) {
    return Entered(), driver->notify = notify, kOk;
  };
  api.getSupportedDebuggerCapabilities = [](CUDBGCapabilityFlags* flags) {
    return *flags = CUDBGCapabilityFlags(0x3f), kOk;
  };
  api.getErrorStringEx = [](char* text, u32, u32*) { return *text = 0, kOk; };
  api.getNumDevices = [](u32* count) { return *count = TheScenario().gpus, kOk; };
  api.getDeviceName = [](u32, char* text, u32) { return strcpy(text, "Stand-in GPU"), kOk; };
  api.getSmType = [](u32, char* text, u32) { return strcpy(text, "sm_90"), kOk; };
  api.initializeAttachStub = [] { return TheShared().has_attach_stub = true, kOk; };
  api.clearAttachState = [] {
    Entered entered;
    for (const Gpu& gpu : driver->gpus) Require(gpu.breakpoints.empty(), "breakpoints are removed before a detach");
    return TheShared().is_attach_state_clear = true, kOk;
  };
  api.requestCleanupOnDetach = [](u32 flags) {
    Require(flags == kCleanupFlags, "the program's own flags are passed to requestCleanupOnDetach");
    return TheShared().is_cleanup_requested = true, kOk;
  };
  api.getElfImageByHandle = [](u32 dev, u64 handle, CUDBGElfImageType type, void* buffer, u64 size) {
    SUSPENDED(dev);
    Require((handle & 0xffff) == 0x300 + dev && type == CUDBG_ELF_IMAGE_TYPE_RELOCATED,
            "an image is fetched by its handle");
    Require(driver->has_host_event, "an image is fetched before its event is acknowledged");
    return Image(dev, handle >> 16).copy(static_cast<char*>(buffer), size), kOk;
  };
}

void AddRunControl(CUDBGAPI_st& api) {
  api.resumeDevice = Resume;
  api.singleStepWarp = SingleStep;
  api.suspendDevice = [](u32 dev) {
    Entered entered;
    StartKernel();
    return std::exchange(driver->gpus.at(dev).is_suspended, true) ? CUDBG_ERROR_SUSPENDED_DEVICE : kOk;
  };
  api.setBreakpoint = [](u32 dev, u64 address) {
    SUSPENDED(dev);
    Require(address >> 32 == 0x7ff0 + dev && address % 16 == 0, "a breakpoint is set on the GPU that has the code");
    return Require(gpu.breakpoints.insert(address).second, "a breakpoint is set once"), kOk;
  };
  api.unsetBreakpoint = [](u32 dev, u64 address) {
    SUSPENDED(dev);
    return Require(gpu.breakpoints.erase(address), "only a breakpoint that is set is removed"), kOk;
  };
}

void AddState(CUDBGAPI_st& api) {
  api.getDeviceInfoSizes = DeviceInfoSizes;
  api.getDeviceInfo = DeviceInfo;
  api.readWarpState = WarpState;
  api.getGridInfo = [](u32, u64 grid, CUDBGGridInfo* info) {
    *info = {};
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
    return *depth = warp->Next().calls.size(), kOk;
  };
  api.readVirtualReturnAddress = [](u32 dev, u32 sm, u32 slot, u32, u32 level, u64* address) {
    WARP(dev, sm, slot);
    return *address = warp->Next().calls.at(level), kOk;
  };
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

CUDBGResult Absent() {
  return Require(false, "no call is made that CUDA 13.0, or the stand-in, lacks"), CUDBG_ERROR_UNKNOWN;
}

}  // namespace

CUDBGResult cudbgGetAPIVersion(u32* major, u32* minor, u32* revision) {
  return *major = TheScenario().major, *minor = 0, *revision = *major < 13 ? 142 : 163, kOk;
}

// Like the real one, it hands out its table whatever is asked for.
CUDBGResult cudbgGetAPI(u32 major, u32, u32 revision, CUDBGAPI* result) {
  Require(major == 13 && TheScenario().major == 13 && revision == 163, "no more is asked for than the driver has");
  static CUDBGAPI_st api;
  auto absent = &Absent;
  for (size_t at = 0; at < sizeof api; at += sizeof absent)
    memcpy(reinterpret_cast<char*>(&api) + at, &absent, sizeof absent);
  AddSession(api);
  AddRunControl(api);
  AddState(api);
  *result = &api;
  return kOk;
}
