// The table of calls that the stand-in hands to a debugger. Each call can be logged, and made to fail.
#include <cstring>

#include "driver.h"

namespace {

using AnyCall = CUDBGResult (*)(u64, u64, u64, u64, u64, u64, u64, u64);
constexpr size_t kSlots = sizeof(CUDBGAPI_st) / sizeof(AnyCall);
// The last slot of CUDA 12.9.
constexpr size_t kLastSlot = 145;

AnyCall implementations[kSlots];
std::string names[kSlots];
bool changes_state[kSlots];

void NameSlots() {
#define READS(name) names[offsetof(CUDBGAPI_st, name) / sizeof(AnyCall)] = #name;
#define CHANGES(name) READS(name) changes_state[offsetof(CUDBGAPI_st, name) / sizeof(AnyCall)] = true;
  // clang-format off
  CHANGES(initialize) CHANGES(finalize) CHANGES(initializeAttachStub) CHANGES(clearAttachState)
  CHANGES(requestCleanupOnDetach) CHANGES(acknowledgeSyncEvents) CHANGES(suspendDevice) CHANGES(resumeDevice)
  CHANGES(singleStepWarp) CHANGES(resumeWarpsUntilPC60) CHANGES(setBreakpoint) CHANGES(unsetBreakpoint)
  READS(getDeviceName) READS(getSmType) READS(getElfImageByHandle) READS(getAdjustedCodeAddress) READS(getGridInfo)
  READS(getDeviceInfo) READS(readWarpState) READS(readSmException) READS(readWarpResources) READS(readCallDepth)
  READS(readVirtualReturnAddress) READS(readRegisterRange60) READS(writeRegister) READS(readPredicates)
  READS(writePredicates) READS(readUniformRegisterRange) READS(writeUniformRegister) READS(readUniformPredicates)
  READS(writeUniformPredicates) READS(readGlobalMemory) READS(readParamMemory) READS(readSharedMemory)
  READS(readLocalMemory) READS(readGenericMemory) READS(writeGlobalMemory) READS(writeParamMemory)
  READS(writeSharedMemory) READS(writeLocalMemory) READS(writeGenericMemory)
  // clang-format on
}

bool IsProgramAlive() {
  std::ifstream maps("/proc/" + std::to_string(TheShared().program) + "/maps");
  return maps.peek() != EOF;
}

CUDBGResult Call(size_t slot, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h) {
  const std::string& name = names[slot];
  if (!Require(implementations[slot] && slot <= kLastSlot, "no call is made that CUDA 12.9, or the stand-in, lacks"))
    return CUDBG_ERROR_UNKNOWN;
  if (changes_state[slot] || TheScenario()["logsReads"]) {
    bool names_gpu = name.ends_with("Device") || name.ends_with("Breakpoint");
    std::string detail = names_gpu ? " " + std::to_string(static_cast<u32>(a)) : "";
    Log(name + (name == "finalize" && !IsProgramAlive() ? " after the program's end" : detail));
  }
  Shared& shared = TheShared();
  if (shared.failures_left > 0 && name == shared.failing_call)
    return shared.failures_left--, static_cast<CUDBGResult>(shared.failure);
  return implementations[slot](a, b, c, d, e, f, g, h);
}

template <size_t... slots>
CUDBGAPI Table(std::index_sequence<slots...>) {
  static const AnyCall table[] = {
      [](u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h) { return Call(slots, a, b, c, d, e, f, g, h); }...};
  return reinterpret_cast<CUDBGAPI>(table);
}

}  // namespace

CUDBGResult cudbgGetAPIVersion(u32* major, u32* minor, u32* revision) {
  return *major = TheScenario()["major"], *minor = TheScenario()["minor"], *revision = TheScenario().revision, kOk;
}

// Like the real one, it hands out its table whatever is asked for.
CUDBGResult cudbgGetAPI(u32, u32, u32 revision, CUDBGAPI* result) {
  Require(revision == TheScenario().revision, "no more is asked for than the driver has");
  CUDBGAPI_st api = {};
  AddSession(api);
  AddRunControl(api);
  AddState(api);
  memcpy(implementations, &api, sizeof api);
  NameSlots();
  return *result = Table(std::make_index_sequence<kSlots>()), kOk;
}
