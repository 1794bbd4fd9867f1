// The stand-in's half in the program. With WITH_ATTACH_DESCRIPTOR it is that of driver 590.
#include <algorithm>
#include <cstring>
#include <thread>

#include "shared.h"

extern "C" {
uint32_t cudbgIpcFlag, cudbgRpcEnabled, cudbgApiClientPid, cudbgApiClientRevision, cudbgSessionId;
uint32_t cudbgDebuggerInitialized, cudbgDebuggerCapabilities, cudbgAttachHandlerAvailable, cudbgResumeForAttachDetach;
uint32_t cudbgEnableLaunchBlocking, cudbgUseExternalDebugger = 1;
uint64_t cudbgReportedDriverInternalErrorCode;
uint32_t cudbgReportDriverApiErrorFlags, cudbgReportedDriverApiErrorSource;
uint64_t cudbgReportedDriverApiErrorCode;
uint64_t cudbgReportedDriverApiErrorFuncNameAddr, cudbgReportedDriverApiErrorFuncNameSize;
uint64_t cudbgReportedDriverApiErrorNameAddr, cudbgReportedDriverApiErrorNameSize;
uint64_t cudbgReportedDriverApiErrorStringAddr, cudbgReportedDriverApiErrorStringSize;

void cudbgReportDriverApiError() {}
void cudbgReportDriverInternalError() {}
#ifdef WITH_ATTACH_DESCRIPTOR
int32_t cudbgInitiateDebuggerAttachProcedureFd = -1;
void cudbgReportAttachProcedureFinished() {}
#endif
}

namespace {

// How often the first thread has looked whether its kernel has ended.
std::atomic<uint64_t> looks;

bool IsDebugged() { return *static_cast<volatile uint32_t*>(&cudbgIpcFlag) != 0; }

// Waits until the debugger has acknowledged.
void Announce(CUDBGEventKind kind, uint32_t gpu = 0, uint32_t module = 0) {
  uint32_t word = kind | gpu << 8 | module << 16;
  auto& event = TheShared().event;
  for (uint32_t none = 0; IsDebugged() && !event.compare_exchange_strong(none, word); none = 0) Nap();
  while (IsDebugged() && event == word) Nap();
}

void AnnounceForEachGpu(CUDBGEventKind kind) {
  for (uint32_t gpu = TheScenario()["idleGpus"]; gpu < TheScenario().gpus; gpu++) Announce(kind, gpu);
}

// cuda-gdb does not load the driver. It has the program start an agent that does, and which is no child of its own.
void StartAgent() {
  std::string session = "/cuda-dbg/" + std::to_string(cudbgApiClientPid) + "/session" + std::to_string(cudbgSessionId);
  std::string directory = getenv("TMPDIR") + session, agent = PathOf("agent");
  if (fork() == 0) {
    if (fork() == 0 && setsid()) execl(agent.c_str(), "agent", directory.c_str(), IsDebugged() ? "wake" : "", nullptr);
    _exit(0);
  }
  while (access((directory + "/ready").c_str(), F_OK)) Nap();
}

void StartEngine() {
  Require(cudbgApiClientPid && cudbgApiClientRevision, "the client's pid and revision are written");
  Require(cudbgRpcEnabled || cudbgApiClientRevision == TheScenario().revision, "the revision is the driver's");
  Require(cudbgDebuggerCapabilities & CUDBG_DEBUGGER_CAPABILITY_LAZY_FUNCTION_LOADING, "lazy loading is declared");
  TheShared().capabilities = cudbgDebuggerCapabilities & (TheScenario().revision >= kRevision590 ? 0x7f : 0x3f);
  if (cudbgRpcEnabled) StartAgent();
  cudbgDebuggerInitialized = 1;
}

void Attach(bool needs_stub) {
  Require(!IsDebugged(), "an attach starts with the IPC flag clear");
  Require(!cudbgDebuggerInitialized, "the last debugger has cleared cudbgDebuggerInitialized");
  StartEngine();
  static int failures = TheScenario()["attachError"] != 0;
  if (failures-- > 0) return void(cudbgReportedDriverInternalErrorCode = TheScenario()["attachError"]);
  cudbgResumeForAttachDetach = TheShared().has_context;
  if (!cudbgResumeForAttachDetach) return;
  bool is_called_by_cuda_gdb = cudbgRpcEnabled && gettid() == getpid();
  std::thread([needs_stub, is_called_by_cuda_gdb, looks_before = looks.load()] {
    // cuda-gdb fails if it is shown a warp before its call has returned, so the caller must be back at its own work.
    while (is_called_by_cuda_gdb && looks == looks_before) Nap();
    while (needs_stub && !TheShared().has_attach_stub.exchange(false)) Nap();
    // cuda-gdb leaves the flag to the driver.
    if (cudbgRpcEnabled) cudbgIpcFlag = 1;
    while (!IsDebugged()) Nap();
    AnnounceForEachGpu(CUDBG_EVENT_CTX_CREATE);
    AnnounceForEachGpu(CUDBG_EVENT_ELF_IMAGE_LOADED);
    Announce(CUDBG_EVENT_ATTACH_COMPLETE);
  }).detach();
}

void OpenAttachDescriptor() {
#ifdef WITH_ATTACH_DESCRIPTOR
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) abort();
  std::thread([from = ends[0]] {
    if (TheScenario()["ignoresAttach"]) AwaitUnblock();
    for (char byte; TEMP_FAILURE_RETRY(read(from, &byte, 1)) == 1;) {
      Log("attach descriptor");
      if (TheScenario()["attachesLate"]) AwaitUnblock();
      Attach(false);
      cudbgReportAttachProcedureFinished();
    }
  }).detach();
  cudbgInitiateDebuggerAttachProcedureFd = ends[1];
#endif
}

void ReportFailure(const char* call, uint64_t code, const char* name, const char* words) {
  auto set = [](uint64_t& address, uint64_t& size, const char* text) {
    address = reinterpret_cast<uint64_t>(text), size = strlen(text) + 1;
  };
  cudbgReportedDriverApiErrorCode = code;
  cudbgReportedDriverApiErrorSource = CUDBG_REPORTED_DRIVER_API_ERROR_SOURCE_RUNTIME;
  set(cudbgReportedDriverApiErrorFuncNameAddr, cudbgReportedDriverApiErrorFuncNameSize, call);
  set(cudbgReportedDriverApiErrorNameAddr, cudbgReportedDriverApiErrorNameSize, name);
  set(cudbgReportedDriverApiErrorStringAddr, cudbgReportedDriverApiErrorStringSize, words);
  cudbgReportDriverApiError();
}

}  // namespace

extern "C" {

int cuInit(unsigned) {
  TheShared().program = getpid();
  Surroundings().copy(TheShared().surroundings, sizeof TheShared().surroundings - 1);
  if (IsDebugged()) StartEngine();
  OpenAttachDescriptor();
  for (int i = 0; i < 256; i++) TheShared().heap[i] = 100 + i;
  return 0;
}

// Makes the contexts, loads the module, runs its kernel on the last GPU, and unloads it. Returns 0, or 700 after a
// fault.
int standInRun(void (*launched)()) {
  const Scenario& scenario = TheScenario();
  Shared& shared = TheShared();
  cudbgAttachHandlerAvailable = shared.has_context = true;
  AnnounceForEachGpu(CUDBG_EVENT_CTX_CREATE);
  if (scenario["failsCalls"]) {
    if (!(cudbgReportDriverApiErrorFlags & CUDBG_REPORT_DRIVER_API_ERROR_FLAGS_SUPPRESS_NOT_READY))
      ReportFailure("cudaStreamQuery", 600, "cudaErrorNotReady", "device not ready");
    ReportFailure("cudaMalloc", 2, "cudaErrorMemoryAllocation", "out of memory");
  }
  for (uint32_t i = 1; i <= scenario["extraModules"]; i++) Announce(CUDBG_EVENT_ELF_IMAGE_LOADED, 0, i);
  shared.loaded_stage = scenario["isLazy"] ? 0 : scenario["batches"];
  AnnounceForEachGpu(CUDBG_EVENT_ELF_IMAGE_LOADED);
  while (shared.loaded_stage < scenario["batches"]) {
    shared.loaded_stage++;
    AnnounceForEachGpu(CUDBG_EVENT_FUNCTIONS_LOADED);
  }
  if (scenario["failsInternally"]) Announce(CUDBG_EVENT_INTERNAL_ERROR);
  shared.kernel = Kernel::kRunning;
  launched();
  bool spins = std::ranges::any_of(scenario.path, [](const Step& step) { return step.effect == Effect::kSpin; });
  auto waits = [&] { return IsDebugged() || scenario["waitsOnFault"] || (spins && shared.heap[0]); };
  for (; shared.kernel == Kernel::kRunning && waits(); Nap()) looks++;
  bool has_faulted = shared.kernel.exchange(Kernel::kIdle) == Kernel::kFaulted;
  AnnounceForEachGpu(CUDBG_EVENT_ELF_IMAGE_UNLOADED);
  return has_faulted ? 700 : 0;
}

void cudbgApiAttach() {
  Log("cudbgApiAttach");
  static int attempts;
  if (TheScenario()["holdsLock"] && attempts++ % 2 == 0)
    return void(cudbgReportedDriverInternalErrorCode = CUDBG_ERROR_ATTACH_NOT_POSSIBLE);
  // cuda-gdb's agent needs no stub.
  Attach(!cudbgRpcEnabled);
}

void cudbgApiDetach() {
  Log("cudbgApiDetach");
  if (TheScenario()["loadsInDetach"]) Announce(CUDBG_EVENT_ELF_IMAGE_LOADED, 0, 1);
  bool is_clear = TheShared().is_attach_state_clear.exchange(false);
  Require(is_clear || cudbgRpcEnabled, "a client without an agent calls clearAttachState before cudbgApiDetach");
  cudbgResumeForAttachDetach = kCleanupFlags;
  std::thread([] {
    while (!TheShared().is_cleanup_requested.exchange(false)) Nap();
    Require(IsDebugged(), "the IPC flag stays until the detach is complete");
    if (TheScenario()["endsInDetach"]) _exit(7);
    Announce(CUDBG_EVENT_DETACH_COMPLETE);
  }).detach();
}
}
