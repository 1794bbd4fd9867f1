// The stand-in's half in the program.
#include <algorithm>
#include <thread>

#include "shared.h"

uint32_t cudbgIpcFlag, cudbgRpcEnabled, cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId;
uint32_t cudbgDebuggerInitialized, cudbgDebuggerCapabilities, cudbgAttachHandlerAvailable, cudbgResumeForAttachDetach;
uint64_t cudbgReportedDriverInternalErrorCode;

namespace {

bool IsDebugged() { return *static_cast<volatile uint32_t*>(&cudbgIpcFlag) != 0; }

// Waits until the debugger has acknowledged.
void Announce(CUDBGEventKind kind, uint32_t gpu = 0, uint32_t module = 0) {
  uint32_t word = kind | gpu << 8 | module << 16;
  auto& event = TheShared().event;
  for (uint32_t none = 0; IsDebugged() && !event.compare_exchange_strong(none, word); none = 0) Nap();
  while (IsDebugged() && event == word) Nap();
}

void AnnounceForEachGpu(CUDBGEventKind kind) {
  for (uint32_t gpu = 0; gpu < TheScenario().gpus; gpu++) Announce(kind, gpu);
}

void CheckIntroduction() {
  Require(cudbgApiClientPid && cudbgApiClientRevision == 163, "the client's pid and the driver's revision are written");
  Require(!cudbgRpcEnabled, "cudbgRpcEnabled stays 0");
  Require(cudbgDebuggerCapabilities & CUDBG_DEBUGGER_CAPABILITY_LAZY_FUNCTION_LOADING, "lazy loading is declared");
  cudbgDebuggerInitialized = 1;
}

}  // namespace

extern "C" {

int cuInit(unsigned) {
  if (IsDebugged()) CheckIntroduction();
  cudbgAttachHandlerAvailable = 1;
  for (int i = 0; i < 256; i++) TheShared().heap[i] = 100 + i;
  AnnounceForEachGpu(CUDBG_EVENT_CTX_CREATE);
  return 0;
}

// Loads the module, runs its kernel on the last GPU, and unloads it. Returns 0, or 700 after a fault.
int standInRun(void (*launched)()) {
  const Scenario& scenario = TheScenario();
  Shared& shared = TheShared();
  for (uint32_t i = 1; i <= scenario.extra_modules; i++) Announce(CUDBG_EVENT_ELF_IMAGE_LOADED, 0, i);
  shared.loaded_stage = scenario.is_lazy ? 0 : 2;
  AnnounceForEachGpu(CUDBG_EVENT_ELF_IMAGE_LOADED);
  while (shared.loaded_stage < 2) {
    shared.loaded_stage++;
    AnnounceForEachGpu(CUDBG_EVENT_FUNCTIONS_LOADED);
  }
  if (scenario.fails_internally) Announce(CUDBG_EVENT_INTERNAL_ERROR);
  shared.kernel = Kernel::kRunning;
  launched();
  bool spins = std::ranges::any_of(scenario.path, [](const Step& step) { return step.effect == Effect::kSpin; });
  while (shared.kernel == Kernel::kRunning && (IsDebugged() || (spins && shared.heap[0]))) Nap();
  bool has_faulted = shared.kernel.exchange(Kernel::kIdle) == Kernel::kFaulted;
  AnnounceForEachGpu(CUDBG_EVENT_ELF_IMAGE_UNLOADED);
  return has_faulted ? 700 : 0;
}

void cudbgApiAttach() {
  // Every other attempt finds a lock held.
  static int attempts;
  if (attempts++ % 2 == 0) return void(cudbgReportedDriverInternalErrorCode = CUDBG_ERROR_ATTACH_NOT_POSSIBLE);
  Require(!IsDebugged(), "an attach starts with the IPC flag clear");
  CheckIntroduction();
  cudbgResumeForAttachDetach = 1;
  std::thread([] {
    while (!TheShared().has_attach_stub.exchange(false)) Nap();
    AnnounceForEachGpu(CUDBG_EVENT_CTX_CREATE);
    AnnounceForEachGpu(CUDBG_EVENT_ELF_IMAGE_LOADED);
    Announce(CUDBG_EVENT_ATTACH_COMPLETE);
  }).detach();
}

void cudbgApiDetach() {
  Require(TheShared().is_attach_state_clear.exchange(false), "clearAttachState comes before cudbgApiDetach");
  cudbgResumeForAttachDetach = kCleanupFlags;
  std::thread([] {
    while (!TheShared().is_cleanup_requested.exchange(false)) Nap();
    Require(IsDebugged(), "the IPC flag stays until the detach is complete");
    Announce(CUDBG_EVENT_DETACH_COMPLETE);
  }).detach();
}
}
