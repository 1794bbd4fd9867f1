// What every addon needs to take arguments from JavaScript and to report failures.
#pragma once

#include <napi.h>

#include <cstdint>
#include <cstring>
#include <string>

namespace addon {

inline int32_t Int(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }

// A bigint or a number, as a 64-bit word.
inline uint64_t Word(const Napi::Value& value) {
  bool lossless;
  return value.IsBigInt() ? value.As<Napi::BigInt>().Uint64Value(&lossless) : value.As<Napi::Number>().Int64Value();
}

struct Bytes {
  uint8_t* data;
  size_t size;
};

inline Bytes View(const Napi::Value& value) {
  auto array = value.As<Napi::Uint8Array>();
  return {array.Data(), array.ByteLength()};
}

// A string as UTF-8, or bytes as they are.
inline std::string Text(const Napi::Value& value) {
  if (!value.IsTypedArray()) return value.As<Napi::String>().Utf8Value();
  Bytes bytes = View(value);
  return {bytes.data, bytes.data + bytes.size};
}

// Carries the errno name as `code`, as Node's own errors do.
inline Napi::Error SystemError(Napi::Env env, const std::string& action, int number) {
  auto error = Napi::Error::New(env, action + ": " + strerror(number));
  error.Set("code", strerrorname_np(number));
  return error;
}

template <Napi::Value (*function)(const Napi::CallbackInfo&)>
void Export(Napi::Object exports, const char* name) {
  exports.Set(name, Napi::Function::New<function>(exports.Env(), name));
}

}  // namespace addon
