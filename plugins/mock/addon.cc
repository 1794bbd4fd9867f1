// The mock plugin's addon: loads the vendor's debug library and passes calls through.
#include <fcntl.h>

#include "../../mock-accelerator/include/mockaccel_debug.h"
#include "../../native/addon_support.h"
#include "../../native/vendor_library.h"

using namespace addon;
using Napi::CallbackInfo;
using Napi::Value;

namespace {

decltype(&madbg_attach) attach;
decltype(&madbg_detach) detach;
decltype(&madbg_notifier) notifier;
decltype(&madbg_perform) perform;
decltype(&madbg_ask_ahead) ask_ahead;

madbg_session* Session(const Value& value) { return value.As<Napi::External<madbg_session>>().Data(); }

Value Load(const CallbackInfo& info) {
  VendorLibrary library(info.Env(), Text(info[0]));
  library.Bind(attach, "madbg_attach");
  library.Bind(detach, "madbg_detach");
  library.Bind(notifier, "madbg_notifier");
  library.Bind(perform, "madbg_perform");
  library.Bind(ask_ahead, "madbg_ask_ahead");
  return info.Env().Undefined();
}

Value Attach(const CallbackInfo& info) {
  madbg_session* session = attach(Text(info[0]).c_str());
  if (!session) throw SystemError(info.Env(), "cannot attach to the device", errno);
  return Napi::External<madbg_session>::New(info.Env(), session);
}

Value Detach(const CallbackInfo& info) {
  detach(Session(info[0]));
  return info.Env().Undefined();
}

// A copy, since Node closes the descriptors that it watches.
Value OpenNotifier(const CallbackInfo& info) {
  return Napi::Number::New(info.Env(), fcntl(notifier(Session(info[0])), F_DUPFD_CLOEXEC, 0));
}

madbg_request Request(const Value& value) {
  Bytes header = View(value);
  madbg_request request;
  if (header.size != sizeof request) throw Napi::RangeError::New(value.Env(), "bad request");
  memcpy(&request, header.data, sizeof request);
  return request;
}

Value Perform(const CallbackInfo& info) {
  madbg_request request = Request(info[1]);
  Bytes input = View(info[2]), output = View(info[3]);
  if (output.size < MADBG_MAX_DATA) throw Napi::RangeError::New(info.Env(), "bad buffer");
  return Napi::Number::New(info.Env(), perform(Session(info[0]), &request, input.data, input.size, output.data));
}

Value AskAhead(const CallbackInfo& info) {
  madbg_request request = Request(info[1]);
  ask_ahead(Session(info[0]), &request);
  return info.Env().Undefined();
}

Napi::Object Init(Napi::Env, Napi::Object exports) {
  Export<Load>(exports, "load");
  Export<Attach>(exports, "attach");
  Export<Detach>(exports, "detach");
  Export<OpenNotifier>(exports, "openNotifier");
  Export<Perform>(exports, "perform");
  Export<AskAhead>(exports, "askAhead");
  return exports;
}

}  // namespace

NODE_API_MODULE(mock, Init)
