// The CUDA plugin's addon: loads libcuda and passes calls to its debugger API, all on one thread of their own.
#include <cudadebugger.h>

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "../../native/addon_support.h"
#include "../../native/vendor_library.h"
#include "api_thread.h"
#include "listening_ports.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// A driver hands out its own table whichever version is asked for, so no call may lie beyond that of CUDA 13.0.
constexpr size_t kLastSlot = 147;
constexpr size_t kMaxArguments = 8;

// clang-format off
#define CALLS(X) \
  X(initialize) X(finalize) X(initializeAttachStub) X(clearAttachState) X(requestCleanupOnDetach) \
  X(getSupportedDebuggerCapabilities) X(getErrorStringEx) X(getNextEvent) X(acknowledgeSyncEvents) \
  X(getNumDevices) X(getDeviceName) X(getSmType) X(getElfImageByHandle) \
  X(suspendDevice) X(resumeDevice) X(singleStepWarp) X(setBreakpoint) X(unsetBreakpoint) \
  X(getDeviceInfoSizes) X(getDeviceInfo) X(getGridInfo) X(readWarpState) X(readSmException) X(readWarpResources) \
  X(readCallDepth) X(readVirtualReturnAddress) X(writeRegister) X(getNumPredicates) X(readPredicates) \
  X(writePredicates) X(readUniformRegisterRange) X(writeUniformRegister) X(getNumUniformPredicates) \
  X(readUniformPredicates) X(writeUniformPredicates) X(getHostAddrFromDeviceAddr) \
  X(readGlobalMemory) X(readParamMemory) X(readSharedMemory) X(readLocalMemory) X(readGenericMemory) \
  X(writeGlobalMemory) X(writeParamMemory) X(writeSharedMemory) X(writeLocalMemory) X(writeGenericMemory)
// clang-format on

// Later headers give this call's name to a new one, which 13.0 lacks.
template <typename Table>
constexpr size_t RegisterRangeOffset() {
  if constexpr (requires { &Table::readRegisterRange60; })
    return offsetof(Table, readRegisterRange60);
  else
    return offsetof(Table, readRegisterRange);
}

// None of these is ever destroyed: the library's threads outlive Node's.
VendorLibrary* library;
ApiThread* thread;
CUDBGAPI api;
Napi::ThreadSafeFunction* notifier;
std::mutex notifier_mutex;
std::set<int> known_ports;

// `job` must own all that it touches, since it may outlive the wait.
Value RunOnApiThread(Napi::Env env, const Value& milliseconds, std::function<CUDBGResult()> job) {
  auto result = std::make_shared<CUDBGResult>();
  if (!thread->Run([=] { *result = job(); }, Int(milliseconds)))
    throw Napi::Error::New(env, "the driver does not answer");
  return Napi::Number::New(env, *result);
}

// Returns the major, minor and revision of the driver, and then those of the header.
Value Load(const CallbackInfo& info) {
  if (!library) {
    known_ports = ListeningPorts();
    library = new VendorLibrary(info.Env(), Text(info[0]));
    thread = new ApiThread;
  }
  decltype(&cudbgGetAPIVersion) get_version;
  library->Bind(get_version, "cudbgGetAPIVersion");
  uint32_t numbers[] = {0, 0, 0, CUDBG_API_VERSION_MAJOR, CUDBG_API_VERSION_MINOR, CUDBG_API_VERSION_REVISION};
  get_version(&numbers[0], &numbers[1], &numbers[2]);
  auto result = Napi::Array::New(info.Env());
  for (uint32_t number : numbers) result.Set(result.Length(), number);
  return result;
}

Value SetGlobal(const CallbackInfo& info) {
  uint32_t* global;
  library->Bind(global, Text(info[0]).c_str());
  *global = Int(info[1]);
  return info.Env().Undefined();
}

Value OpenTable(const CallbackInfo& info) {
  decltype(&cudbgGetAPI) get_api;
  library->Bind(get_api, "cudbgGetAPI");
  uint32_t major = Int(info[0]), minor = Int(info[1]), revision = Int(info[2]);
  return RunOnApiThread(info.Env(), info[3], [=] { return get_api(major, minor, revision, &api); });
}

// No API call is allowed in here.
void Notify(void*) {
  std::lock_guard lock(notifier_mutex);
  if (notifier) notifier->NonBlockingCall();
}

// The function that is given first is kept.
Value Listen(const CallbackInfo& info) {
  if (!notifier) {
    auto made = Napi::ThreadSafeFunction::New(info.Env(), info[0].As<Napi::Function>(), "cuda", 0, 1, [](Napi::Env) {
      std::lock_guard lock(notifier_mutex);
      notifier = nullptr;
    });
    made.Unref(info.Env());
    notifier = new Napi::ThreadSafeFunction(made);
  }
  return RunOnApiThread(info.Env(), info[1], [] { return api->setNotifyNewEventCallback31(Notify, nullptr); });
}

// Every argument of the API is an integer or a pointer, and x86-64 passes each of those in 8 bytes, so one signature
// serves all calls. A buffer is passed as a pointer to a copy, which is copied back.
Value Call(const CallbackInfo& info) {
  using Function = CUDBGResult (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
  size_t slot = Int(info[0]);
  auto arguments = info[1].As<Napi::Array>();
  if (!api || slot > kLastSlot || arguments.Length() > kMaxArguments)
    throw Napi::RangeError::New(info.Env(), "bad call");
  auto copies = std::make_shared<std::array<std::vector<uint8_t>, kMaxArguments>>();
  std::array<uint64_t, kMaxArguments> words = {};
  for (uint32_t i = 0; i < arguments.Length(); i++) {
    Value argument = arguments[i];
    if (argument.IsTypedArray()) {
      Bytes bytes = View(argument);
      (*copies)[i].assign(bytes.data, bytes.data + bytes.size);
    }
    words[i] = argument.IsTypedArray() ? reinterpret_cast<uint64_t>((*copies)[i].data()) : Word(argument);
  }
  Function function;
  memcpy(&function, reinterpret_cast<const char*>(api) + slot * sizeof function, sizeof function);
  if (!function) return Napi::Number::New(info.Env(), CUDBG_ERROR_NOT_SUPPORTED);
  Value result = RunOnApiThread(info.Env(), info[2], [function, w = words, copies] {
    return function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
  });
  for (uint32_t i = 0; i < arguments.Length(); i++) {
    const auto& copy = (*copies)[i];
    if (!copy.empty()) memcpy(View(arguments[i]).data, copy.data(), copy.size());
  }
  return result;
}

Value ResultName(const CallbackInfo& info) {
  return Napi::String::New(info.Env(), cudbgGetErrorString(static_cast<CUDBGResult>(Int(info[0]))));
}

// Those that have been opened since the library was loaded. Returns whether all could be confined.
Value ConfinePorts(const CallbackInfo& info) {
  bool all = true;
  for (int fd : ListeningPorts()) all &= known_ports.contains(fd) || ConfineToLoopback(fd);
  return Napi::Boolean::New(info.Env(), all);
}

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  auto slots = Napi::Object::New(env);
#define ADD_SLOT(name)                                                     \
  static_assert(offsetof(CUDBGAPI_st, name) / sizeof(void*) <= kLastSlot); \
  slots.Set(#name, offsetof(CUDBGAPI_st, name) / sizeof(void*));
  CALLS(ADD_SLOT)
  slots.Set("readRegisterRange", RegisterRangeOffset<CUDBGAPI_st>() / sizeof(void*));
  exports.Set("slots", slots);
  Export<Load>(exports, "load");
  Export<SetGlobal>(exports, "setGlobal");
  Export<OpenTable>(exports, "openTable");
  Export<Listen>(exports, "listen");
  Export<Call>(exports, "call");
  Export<ResultName>(exports, "resultName");
  Export<ConfinePorts>(exports, "confinePorts");
  return exports;
}

}  // namespace

NODE_API_MODULE(cuda, Init)
