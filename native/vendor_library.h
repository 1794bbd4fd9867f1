// A library that an addon loads at run time, so that the addon itself loads on machines that lack it.
#pragma once

#include <dlfcn.h>
#include <napi.h>

#include <string>

namespace addon {

// Never unloaded: vendors' libraries start threads.
class VendorLibrary {
 public:
  VendorLibrary(Napi::Env env, const std::string& path) : env_(env), handle_(dlopen(path.c_str(), RTLD_NOW)) {
    if (!handle_) throw Napi::Error::New(env_, std::string("cannot load ") + dlerror());
  }

  template <typename Pointer>
  void Bind(Pointer& pointer, const char* name) const {
    pointer = reinterpret_cast<Pointer>(dlsym(handle_, name));
    if (!pointer) throw Napi::Error::New(env_, dlerror());
  }

 private:
  Napi::Env env_;
  void* handle_;
};

}  // namespace addon
