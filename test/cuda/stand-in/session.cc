// The stand-in's calls about a debugging session: its start and end, events and images.
#include <elf.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

#include "driver.h"

namespace {

// Module 0 has the kernel that runs. Files are mapped, so that the stand-in adds little to a debugger's time.
std::string_view Image(u32 gpu, u32 module, int stage = TheShared().loaded_stage) {
  static auto* images = new std::map<std::string, std::string_view>;
  std::string own = "image-" + std::to_string(gpu) + "-" + std::to_string(stage);
  std::string path = PathOf(module ? "extra-" + std::to_string(module) : own);
  if (!images->contains(path)) {
    int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    size_t size = lseek(fd, 0, SEEK_END);
    (*images)[path] = {static_cast<char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0)), size};
    close(fd);
  }
  return images->at(path);
}

// Those of module 0, in the order of their loading.
std::vector<CUDBGLoadedFunctionInfo> LoadedFunctions(u32 gpu) {
  std::vector<CUDBGLoadedFunctionInfo> functions;
  std::set<u64> known;
  for (int stage = TheScenario()["isLazy"] ? 1 : TheShared().loaded_stage.load(); stage <= TheShared().loaded_stage;
       stage++) {
    std::string_view image = Image(gpu, 0, stage);
    Elf64_Ehdr header;
    memcpy(&header, image.data(), sizeof header);
    for (u64 i = 0; i < header.e_shnum; i++) {
      Elf64_Shdr section;
      memcpy(&section, &image[header.e_shoff + i * sizeof section], sizeof section);
      if (section.sh_flags & SHF_EXECINSTR && section.sh_addr && known.insert(i).second)
        functions.push_back({i, section.sh_addr});
    }
  }
  return functions;
}

CUDBGEvent Event(CUDBGEventKind kind, u32 gpu, u32 index) {
  CUDBGEvent event = {kind, {}};
  u64 context = kContext + gpu, module = kModule + gpu + (index << 16);
  // cuda-gdb fetches an image by its module's id.
  u64 handle = module;
  if (kind == CUDBG_EVENT_CTX_CREATE)
    event.cases.contextCreate = {gpu, 1, context};
  else if (kind == CUDBG_EVENT_FUNCTIONS_LOADED)
    event.cases.functionsLoaded = {gpu, static_cast<u32>(LoadedFunctions(gpu).size()), context, module};
  else if (kind == CUDBG_EVENT_INTERNAL_ERROR)
    event.cases.internalError = {CUDBG_ERROR_INTERNAL};
  else if (kind == CUDBG_EVENT_ELF_IMAGE_UNLOADED)
    event.cases.elfImageUnloaded = {gpu, context, module, 0, handle};
  else
    event.cases.elfImageLoaded = {gpu, context, module, Image(gpu, index).size(), handle, 0};
  return event;
}

void StopAll(const Gpu& cause) {
  for (Gpu& each : driver->gpus) each.Suspend();
  u64 bit = 1ull << (&cause - driver->gpus.data());
  CUDBGEvent event = {CUDBG_EVENT_ALL_DEVICES_SUSPENDED, {}};
  event.cases.allDevicesSuspended = {cause.has_reported_fault ? 0 : bit, cause.has_reported_fault ? bit : 0};
  driver->events.push_back(event);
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
    if (!driver->keeps_kernel && StartKernel() && gpu.Tick()) StopAll(gpu);
    if (driver->events.size() > before) driver->notify(nullptr);
  }
}

CUDBGResult Initialize() {
  if (auto result = TheScenario()["initializeResult"]) return static_cast<CUDBGResult>(result);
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
  driver->surroundings = Surroundings();
  driver->keeps_kernel = StartKernel();
  driver->is_attached = false;
  // The fault came before the debugger did, so no event tells of it.
  if (TheScenario()["waitsOnFault"] && driver->keeps_kernel)
    while (!driver->gpus.back().Tick()) continue;
  return kOk;
}

CUDBGResult Finalize() {
  Entered entered;
  socklen_t size = 0;
  bool can_tell = getsockopt(driver->port, SOL_SOCKET, SO_GET_FILTER, nullptr, &size) == 0;
  Require(!can_tell || size > 0 || cudbgRpcEnabled, "the library's port is confined");
  driver->is_initialized = driver->has_host_event = driver->knows_kernel = false;
  driver->notify = nullptr;
  driver->gpus.assign(TheScenario().gpus, {});
  driver->events.clear();
  return kOk;
}

CUDBGResult NextEvent(CUDBGEventQueueType queue, CUDBGEvent* event) {
  Entered entered;
  if (queue == CUDBG_EVENT_QUEUE_TYPE_ASYNC || driver->events.empty()) return CUDBG_ERROR_NO_EVENT_AVAILABLE;
  Require(driver->surroundings == TheShared().surroundings, "both halves share a network namespace and a list of GPUs");
  *event = driver->events.front();
  driver->events.pop_front();
  driver->is_attached |= event->kind == CUDBG_EVENT_ATTACH_COMPLETE;
  Log("event " + std::to_string(event->kind));
  driver->has_failed = event->kind == CUDBG_EVENT_INTERNAL_ERROR;
  return kOk;
}

CUDBGResult Acknowledge() {
  Entered entered;
  auto is_host = [](const CUDBGEvent& event) { return event.kind != CUDBG_EVENT_ALL_DEVICES_SUSPENDED; };
  if (std::ranges::none_of(driver->events, is_host) && std::exchange(driver->has_host_event, false))
    TheShared().event = 0;
  return kOk;
}

}  // namespace

void AddSession(CUDBGAPI_st& api) {
  api.initialize = Initialize;
  api.finalize = Finalize;
  api.getNextEvent = NextEvent;
  api.acknowledgeSyncEvents = Acknowledge;
  api.setNotifyNewEventCallback31 = [](CUDBGNotifyNewEventCallback31 notify, void*) {
    return Entered(), driver->notify = notify, kOk;
  };
  api.getSupportedDebuggerCapabilities = [](CUDBGCapabilityFlags* flags) {
    return *flags = CUDBGCapabilityFlags(TheScenario().revision >= kRevision590 ? 0x7f : 0x3f), kOk;
  };
  api.getErrorStringEx = [](char* text, u32, u32*) { return *text = 0, kOk; };
  api.getNumDevices = [](u32* count) { return *count = TheScenario().gpus, kOk; };
  api.getDeviceName = [](u32, char* text, u32) { return strcpy(text, "Stand-in GPU"), kOk; };
  api.getSmType = [](u32, char* text, u32) { return strcpy(text, "sm_90"), kOk; };
  api.getDeviceType = [](u32, char* text, u32) { return strcpy(text, "GH100"), kOk; };
  api.setKernelLaunchNotificationMode = [](CUDBGKernelLaunchNotifyMode) { return kOk; };
  api.getLoadedFunctionInfo = [](u32 dev, u64, CUDBGLoadedFunctionInfo* out, u32 first, u32 count) {
    Entered entered;
    return std::copy_n(LoadedFunctions(dev).begin() + first, count, out), kOk;
  };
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
    Entered entered;
    driver->knows_kernel |= handle == kModule + driver->gpus.size() - 1;
    Require((handle & 0xffff) == kModule + dev && type == CUDBG_ELF_IMAGE_TYPE_RELOCATED,
            "an image is fetched by its handle");
    Require(driver->has_host_event, "an image is fetched before its event is acknowledged");
    return Image(dev, handle >> 16).copy(static_cast<char*>(buffer), size), kOk;
  };
}
