// The AMD plugin's addon: loads amd-dbgapi, and passes calls and callbacks through.
#include <amd-dbgapi/amd-dbgapi.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>

#include <type_traits>
#include <utility>

#include "../../native/addon_support.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

// Never unloaded. It is opened here, and not as a VendorLibrary, since its symbols are looked up by version.
void* library;
Napi::ObjectReference* handlers;

// A pointer is a buffer or null. Integers, enumerations and handles are all one word.
template <typename Parameter>
Parameter Argument(const Value& value) {
  if constexpr (std::is_pointer_v<Parameter>) {
    if (value.IsNull()) return nullptr;
    return reinterpret_cast<Parameter>(value.IsTypedArray() ? reinterpret_cast<uintptr_t>(View(value).data)
                                                            : Word(value));
  } else if constexpr (std::is_class_v<Parameter>) {
    return {Word(value)};
  } else {
    return static_cast<Parameter>(Word(value));
  }
}

template <typename Result, typename... Parameters, size_t... index>
Value Invoke(Result (*function)(Parameters...), const CallbackInfo& info, std::index_sequence<index...>) {
  if (info.Length() != sizeof...(index)) throw Napi::TypeError::New(info.Env(), "wrong number of arguments");
  if constexpr (std::is_void_v<Result>) {
    function(Argument<Parameters>(info[index])...);
    return Napi::Number::New(info.Env(), AMD_DBGAPI_STATUS_SUCCESS);
  } else {
    return Napi::Number::New(info.Env(), function(Argument<Parameters>(info[index])...));
  }
}

// A function has a new version whenever its meaning changes, so one of a version that we do not know is left out.
// It is listed as `name`, and as `name@version`.
template <typename Result, typename... Parameters>
void Bind(Napi::Object functions, Result (*)(Parameters...), const std::string& name, const std::string& version) {
  void* symbol = dlvsym(library, ("amd_dbgapi_" + name).c_str(), ("AMD_DBGAPI_" + version).c_str());
  if (!symbol) return;
  auto function = Napi::Function::New(functions.Env(), [symbol](const CallbackInfo& info) {
    return Invoke(reinterpret_cast<Result (*)(Parameters...)>(symbol), info, std::index_sequence_for<Parameters...>());
  });
  functions.Set(name, function);
  functions.Set(name + "@" + version, function);
}

// Two functions have gained parameters, and the header has only one form of each.
template <typename... Before>
using AddressDependency = amd_dbgapi_status_t (*)(Before..., amd_dbgapi_address_space_id_t,
                                                  amd_dbgapi_segment_address_t,
                                                  amd_dbgapi_segment_address_dependency_t*);
template <typename... Before>
using ConvertAddressSpace = amd_dbgapi_status_t (*)(Before..., amd_dbgapi_wave_id_t, amd_dbgapi_lane_id_t,
                                                    amd_dbgapi_address_space_id_t, amd_dbgapi_segment_address_t,
                                                    amd_dbgapi_address_space_id_t, amd_dbgapi_segment_address_t*,
                                                    amd_dbgapi_size_t*);

Value Load(const CallbackInfo& info) {
  library = dlopen(Text(info[0]).c_str(), RTLD_NOW);
  if (!library) throw Napi::Error::New(info.Env(), dlerror());
  auto functions = Napi::Object::New(info.Env());
#define BIND(name, version) Bind(functions, static_cast<decltype(&amd_dbgapi_##name)>(nullptr), #name, #version)
  BIND(address_space_get_info, 0.62);
  BIND(agent_get_info, 0.67);
  BIND(architecture_address_space_list, 0.54);
  BIND(architecture_get_info, 0.54);
  BIND(architecture_register_list, 0.54);
  BIND(classify_instruction, 0.58);
  BIND(code_object_get_info, 0.54);
  BIND(disassemble_instruction, 0.54);
  BIND(dispatch_get_info, 0.54);
  BIND(displaced_stepping_complete, 0.76);
  BIND(displaced_stepping_start, 0.76);
  BIND(event_get_info, 0.54);
  BIND(event_processed, 0.54);
  BIND(finalize, 0.54);
  BIND(get_architecture, 0.54);
  BIND(get_status_string, 0.54);
  BIND(get_version, 0.54);
  BIND(initialize, 0.76);
  BIND(process_agent_list, 0.54);
  BIND(process_attach, 0.56);
  BIND(process_code_object_list, 0.54);
  BIND(process_detach, 0.54);
  BIND(process_dispatch_list, 0.54);
  BIND(process_get_info, 0.77);
  BIND(process_get_info, 0.80);
  BIND(process_next_pending_event, 0.54);
  BIND(process_queue_list, 0.54);
  BIND(process_set_progress, 0.76);
  BIND(process_set_wave_creation, 0.76);
  BIND(process_wave_list, 0.54);
  BIND(queue_packet_list, 0.54);
  BIND(read_memory, 0.54);
  BIND(read_memory, 0.78);
  BIND(read_register, 0.62);
  BIND(register_get_info, 0.70);
  BIND(remove_watchpoint, 0.76);
  BIND(report_breakpoint_hit, 0.54);
  BIND(set_log_level, 0.54);
  BIND(set_memory_precision, 0.54);
  BIND(set_watchpoint, 0.76);
  BIND(watchpoint_get_info, 0.62);
  BIND(wave_get_info, 0.64);
  BIND(wave_register_exists, 0.54);
  BIND(wave_resume, 0.76);
  BIND(wave_stop, 0.76);
  BIND(write_memory, 0.76);
  BIND(write_memory, 0.78);
  BIND(write_register, 0.76);
#undef BIND
  Bind(functions, AddressDependency<>(), "address_dependency", "0.64");
  Bind(functions, AddressDependency<amd_dbgapi_process_id_t, amd_dbgapi_wave_id_t>(), "address_dependency", "0.79");
  Bind(functions, ConvertAddressSpace<>(), "convert_address_space", "0.62");
  Bind(functions, ConvertAddressSpace<amd_dbgapi_process_id_t>(), "convert_address_space", "0.81");
  return functions;
}

Napi::Env Env() { return handlers->Env(); }
Value Number(uint64_t value) { return Napi::Number::New(Env(), value); }
Value Client(amd_dbgapi_client_process_id_t client) { return Number(reinterpret_cast<uintptr_t>(client)); }

Value Handle(const char* name, const std::initializer_list<napi_value>& arguments) {
  return handlers->Get(name).As<Napi::Function>().Call(arguments);
}

// No exception may unwind through the library.
template <typename Body>
amd_dbgapi_status_t Guarded(amd_dbgapi_status_t failure, Body body) {
  try {
    return body() ? AMD_DBGAPI_STATUS_SUCCESS : failure;
  } catch (const Napi::Error&) {
    return failure;
  }
}

amd_dbgapi_status_t ProcessInfo(amd_dbgapi_client_process_id_t client, amd_dbgapi_client_process_info_t query, size_t,
                                void* value) {
  return Guarded(AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE, [&] {
    Value subject = Handle("subject", {Client(client)});
    if (query == AMD_DBGAPI_CLIENT_PROCESS_INFO_OS_PID && subject.IsNumber()) {
      *static_cast<amd_dbgapi_os_process_id_t*>(value) = Int(subject);
      return true;
    }
    if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_CORE_STATE || !subject.IsTypedArray()) return false;
    Bytes note = View(subject);
    void* copy = malloc(note.size);  // The library frees it.
    if (!copy) return false;
    memcpy(copy, note.data, note.size);
    *static_cast<amd_dbgapi_core_state_data_t*>(value) = {AMD_DBGAPI_ENDIAN_LITTLE, note.size, copy};
    return true;
  });
}

amd_dbgapi_status_t InsertBreakpoint(amd_dbgapi_client_process_id_t client, amd_dbgapi_global_address_t address,
                                     amd_dbgapi_breakpoint_id_t id) {
  return Guarded(AMD_DBGAPI_STATUS_ERROR, [&] {
    Handle("insertBreakpoint", {Client(client), Number(id.handle), Napi::BigInt::New(Env(), address)});
    return true;
  });
}

amd_dbgapi_status_t RemoveBreakpoint(amd_dbgapi_client_process_id_t client, amd_dbgapi_breakpoint_id_t id) {
  return Guarded(AMD_DBGAPI_STATUS_ERROR, [&] {
    Handle("removeBreakpoint", {Client(client), Number(id.handle)});
    return true;
  });
}

amd_dbgapi_status_t Transfer(amd_dbgapi_client_process_id_t client, amd_dbgapi_global_address_t address,
                             amd_dbgapi_size_t* size, void* into, const void* from) {
  return Guarded(AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS, [&] {
    Value at = Napi::BigInt::New(Env(), address);
    if (from) {
      Handle("write", {Client(client), at, Napi::Buffer<char>::Copy(Env(), static_cast<const char*>(from), *size)});
      return true;
    }
    Bytes bytes = View(Handle("read", {Client(client), at, Number(*size)}));
    *size = std::min<size_t>(*size, bytes.size);
    if (*size > 0) memcpy(into, bytes.data, *size);
    return *size > 0;
  });
}

void Log(amd_dbgapi_log_level_t, const char* message) {
  Guarded(AMD_DBGAPI_STATUS_ERROR, [&] { return !Handle("log", {Napi::String::New(Env(), message)}).IsEmpty(); });
}

// Returns the argument for `initialize`.
Value Callbacks(const CallbackInfo& info) {
  static amd_dbgapi_callbacks_t callbacks = {malloc,           free,     ProcessInfo, InsertBreakpoint,
                                             RemoveBreakpoint, Transfer, Log};
  handlers = new Napi::ObjectReference(Napi::Persistent(info[0].As<Napi::Object>()));
  return Napi::BigInt::New(info.Env(), reinterpret_cast<uint64_t>(&callbacks));
}

// The bytes at a pointer from the library: as many as are asked for, or else a string's.
Value Copy(const CallbackInfo& info) {
  const char* data = Argument<const char*>(info[0]);
  return Napi::Buffer<char>::Copy(info.Env(), data, info[1].IsUndefined() ? strlen(data) : Word(info[1]));
}

Value Free(const CallbackInfo& info) {
  free(Argument<void*>(info[0]));
  return info.Env().Undefined();
}

// Node closes the descriptors that it watches, and the notifier is the library's.
Value Duplicate(const CallbackInfo& info) {
  int copy = fcntl(Int(info[0]), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) throw SystemError(info.Env(), "cannot watch the notifier", errno);
  return Napi::Number::New(info.Env(), copy);
}

Value AwaitReadable(const CallbackInfo& info) {
  pollfd wanted = {Int(info[0]), POLLIN, 0};
  poll(&wanted, 1, Int(info[1]));
  return info.Env().Undefined();
}

Napi::Object Init(Napi::Env, Napi::Object exports) {
  Export<Load>(exports, "load");
  Export<Callbacks>(exports, "callbacks");
  Export<Copy>(exports, "copy");
  Export<Free>(exports, "free");
  Export<Duplicate>(exports, "duplicate");
  Export<AwaitReadable>(exports, "awaitReadable");
  return exports;
}

}  // namespace

NODE_API_MODULE(amd, Init)
