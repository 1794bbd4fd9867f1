#pragma once

#include "addon_support.h"

// Each adds its functions to the host addon; host-addon.ts declares them.
void ExportTracing(Napi::Object exports);
void ExportWaiting(Napi::Object exports);
void ExportPeers(Napi::Object exports);
void ExportSpawn(Napi::Object exports);
void ExportCopying(Napi::Object exports);
void ExportSystem(Napi::Object exports);
void ExportEncoding(Napi::Object exports);

// What a system call returned, or -errno.
inline Napi::Value Result(const Napi::CallbackInfo& info, long result) {
  return Napi::Number::New(info.Env(), result < 0 ? -errno : result);
}
