// The C++ library's own demangler.
#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "../../native/addon_support.h"

namespace {

// Returns the symbol itself if it is no mangled name.
Napi::Value Demangle(const Napi::CallbackInfo& info) {
  std::unique_ptr<char, decltype(&free)> text(
      abi::__cxa_demangle(addon::Text(info[0]).c_str(), nullptr, nullptr, nullptr), free);
  return text ? Napi::String::New(info.Env(), text.get()) : info[0];
}

Napi::Object Init(Napi::Env, Napi::Object exports) {
  addon::Export<Demangle>(exports, "demangle");
  return exports;
}

}  // namespace

NODE_API_MODULE(demangle, Init)
