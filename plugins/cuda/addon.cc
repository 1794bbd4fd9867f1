// The CUDA plugin's addon: loads libcuda and passes calls to its debugger API, all on one thread of their own.
#include <cudadebugger.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "../../native/addon_support.h"
#include "../../native/vendor_library.h"
#include "api_thread.h"
#include "layouts.h"
#include "listening_ports.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// A driver hands out its own table whichever version is asked for, so no call may lie beyond that of CUDA 12.9.
constexpr size_t kLastSlot = 145;
constexpr size_t kMaxArguments = 8;

// clang-format off
#define CALLS(X) \
  X(initialize) X(finalize) X(initializeAttachStub) X(clearAttachState) X(requestCleanupOnDetach) \
  X(getSupportedDebuggerCapabilities) X(getErrorStringEx) X(getNextEvent) X(acknowledgeSyncEvents) \
  X(getNumDevices) X(getDeviceName) X(getSmType) X(getElfImageByHandle) \
  X(suspendDevice) X(resumeDevice) X(singleStepWarp) X(setBreakpoint) X(unsetBreakpoint) \
  X(getAdjustedCodeAddress) \
  X(getDeviceInfoSizes) X(getDeviceInfo) X(getGridInfo) X(readWarpState) X(readSmException) X(readWarpResources) \
  X(readCallDepth) X(readVirtualReturnAddress) X(writeRegister) X(getNumPredicates) X(readPredicates) \
  X(writePredicates) X(readUniformRegisterRange) X(writeUniformRegister) X(getNumUniformPredicates) \
  X(readUniformPredicates) X(writeUniformPredicates) X(getHostAddrFromDeviceAddr) \
  X(readGlobalMemory) X(readParamMemory) X(readSharedMemory) X(readLocalMemory) X(readGenericMemory) \
  X(writeGlobalMemory) X(writeParamMemory) X(writeSharedMemory) X(writeLocalMemory) X(writeGenericMemory)
// clang-format on

// Later headers give the names of these two calls to new ones, which 13.1 lacks.
template <typename Table>
constexpr size_t RegisterRangeOffset() {
  if constexpr (requires { &Table::readRegisterRange60; })
    return offsetof(Table, readRegisterRange60);
  else
    return offsetof(Table, readRegisterRange);
}

template <typename Table>
constexpr size_t ResumeUntilOffset() {
  if constexpr (requires { &Table::resumeWarpsUntilPC60; })
    return offsetof(Table, resumeWarpsUntilPC60);
  else
    return offsetof(Table, resumeWarpsUntilPC);
}

// None of these is ever destroyed: the library's threads outlive Node's.
VendorLibrary* library;
ApiThread* thread;
CUDBGAPI api;
Napi::ThreadSafeFunction* notifier;
std::mutex notifier_mutex;
std::set<int> known_ports;
// Of the last job. They are not the caller's own memory, since a job may outlive the wait for it.
int job_result;
auto& copies = *new std::array<std::vector<uint8_t>, kMaxArguments>;

// No API call is allowed in here.
void Notify() {
  std::lock_guard lock(notifier_mutex);
  if (notifier) notifier->NonBlockingCall();
}

void RequireIdleThread(Napi::Env env) {
  if (!thread) thread = new ApiThread(Notify);
  if (thread->IsBusy()) throw Napi::Error::New(env, "the driver has not ended an earlier call");
}

Value RunOnApiThread(Napi::Env env, const Value& milliseconds, std::function<int()> job) {
  RequireIdleThread(env);
  thread->Start([job] { job_result = job(); });
  if (!thread->Wait(Int(milliseconds))) throw Napi::Error::New(env, "the driver does not answer");
  return Napi::Number::New(env, job_result);
}

// Moves the API's thread, and so those that the library starts from it, into the network namespace at a path.
Value EnterNetwork(const CallbackInfo& info) {
  RunOnApiThread(info.Env(), info[1], [path = Text(info[0])] {
    int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    int error = fd < 0 || setns(fd, CLONE_NEWNET) < 0 ? errno : 0;
    if (fd >= 0) close(fd);
    return error;
  });
  if (job_result) throw SystemError(info.Env(), "setns", job_result);
  return info.Env().Undefined();
}

// Takes the libraries' paths, libcuda's last. Returns the major, minor and revision of the driver, all 0 if it cannot
// tell, and then those of the header.
Value Load(const CallbackInfo& info) {
  if (!library) {
    known_ports = ListeningPorts();
    auto paths = info[0].As<Napi::Array>();
    for (uint32_t i = 0; i + 1 < paths.Length(); i++) VendorLibrary(info.Env(), Text(paths[i]));
    library = new VendorLibrary(info.Env(), Text(paths[paths.Length() - 1]));
  }
  decltype(&cudbgGetAPIVersion) get_version;
  library->Bind(get_version, "cudbgGetAPIVersion");
  static uint32_t numbers[] = {0, 0, 0, CUDBG_API_VERSION_MAJOR, CUDBG_API_VERSION_MINOR, CUDBG_API_VERSION_REVISION};
  RunOnApiThread(info.Env(), info[1], [=] { return get_version(&numbers[0], &numbers[1], &numbers[2]); });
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
  return RunOnApiThread(info.Env(), info[1],
                        [] { return api->setNotifyNewEventCallback31([](void*) { Notify(); }, nullptr); });
}

// Takes the last call's arguments again, and a time to wait. Returns its result, or undefined if it has not ended.
Value Collect(const CallbackInfo& info) {
  if (!thread->Wait(Int(info[1]))) return info.Env().Undefined();
  auto arguments = info[0].As<Napi::Array>();
  for (uint32_t i = 0; i < arguments.Length(); i++) {
    if (!copies[i].empty()) memcpy(View(arguments[i]).data, copies[i].data(), copies[i].size());
    copies[i] = std::vector<uint8_t>();
  }
  return Napi::Number::New(info.Env(), job_result);
}

// Every argument of the API is an integer or a pointer, and x86-64 passes each of those in 8 bytes, so one signature
// serves all calls.
using Function = CUDBGResult (*)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

Function FunctionAt(const Value& slot_number, size_t argument_count) {
  size_t slot = Int(slot_number);
  if (!api || slot > kLastSlot || argument_count > kMaxArguments)
    throw Napi::RangeError::New(slot_number.Env(), "bad call");
  Function function;
  memcpy(&function, reinterpret_cast<const char*>(api) + slot * sizeof function, sizeof function);
  return function;
}

// A buffer is passed as a pointer to a copy, which is copied back. Returns as Collect does.
Value Call(const CallbackInfo& info) {
  auto arguments = info[0].As<Napi::Array>();
  Function function = FunctionAt(info[2], arguments.Length());
  RequireIdleThread(info.Env());
  if (!function) return Napi::Number::New(info.Env(), CUDBG_ERROR_NOT_SUPPORTED);
  std::array<uint64_t, kMaxArguments> words = {};
  for (uint32_t i = 0; i < arguments.Length(); i++) {
    Value argument = arguments[i];
    Bytes bytes = argument.IsTypedArray() ? View(argument) : Bytes{};
    copies[i].assign(bytes.data, bytes.data + bytes.size);
    words[i] = argument.IsTypedArray() ? reinterpret_cast<uint64_t>(copies[i].data()) : Word(argument);
  }
  thread->Start([function, w = words] { job_result = function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]); });
  return Collect(info);
}

// Makes one call many times in one job, since to change threads costs more than a small read. Takes the numbers of all
// the calls, a word for each one's answer, a time to wait and the slot. Returns the first result that is a failure.
Value CallEach(const CallbackInfo& info) {
  auto given = info[0].As<Napi::Uint32Array>();
  auto wanted = info[1].As<Napi::BigUint64Array>();
  auto answers = std::make_shared<std::vector<uint64_t>>(wanted.ElementLength());
  size_t count = answers->empty() ? 0 : given.ElementLength() / answers->size();
  Function function = FunctionAt(info[3], count + 1);
  if (!function) return Napi::Number::New(info.Env(), CUDBG_ERROR_NOT_SUPPORTED);
  std::vector<uint32_t> numbers(given.Data(), given.Data() + given.ElementLength());
  Value result = RunOnApiThread(info.Env(), info[2], [=] {
    CUDBGResult last = CUDBG_SUCCESS;
    for (size_t i = 0; i < answers->size() && last == CUDBG_SUCCESS; i++) {
      std::array<uint64_t, kMaxArguments> w = {};
      std::copy_n(numbers.begin() + i * count, count, w.begin());
      w[count] = reinterpret_cast<uint64_t>(&(*answers)[i]);
      last = function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
    }
    return last;
  });
  std::copy(answers->begin(), answers->end(), wanted.Data());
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
  slots.Set("resumeWarpsUntilPC", ResumeUntilOffset<CUDBGAPI_st>() / sizeof(void*));
  exports.Set("slots", slots);
  exports.Set("layouts", Layouts(env));
  Export<EnterNetwork>(exports, "enterNetwork");
  Export<Load>(exports, "load");
  Export<SetGlobal>(exports, "setGlobal");
  Export<OpenTable>(exports, "openTable");
  Export<Listen>(exports, "listen");
  Export<Call>(exports, "call");
  Export<CallEach>(exports, "callEach");
  Export<Collect>(exports, "collect");
  Export<ResultName>(exports, "resultName");
  Export<ConfinePorts>(exports, "confinePorts");
  return exports;
}

}  // namespace

NODE_API_MODULE(cuda, Init)
