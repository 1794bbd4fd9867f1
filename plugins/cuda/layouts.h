// The sizes of the API's structures and the offsets of their fields, for live/layouts.ts.
#pragma once

#include <cudadebugger.h>
#include <napi.h>

#include <cstddef>

inline Napi::Object Layouts(Napi::Env env) {
  auto all = Napi::Object::New(env);
  Napi::Object layout;
#define LAYOUT(name, Type, fields)      \
  {                                     \
    using Current = Type;               \
    layout = Napi::Object::New(env);    \
    layout.Set("sizeof", sizeof(Type)); \
    fields all.Set(#name, layout);      \
  }
#define F(field) layout.Set(#field, offsetof(Current, field));
// A field of one case of CUDBGEvent, counted from the event's start.
#define C(event, field) layout.Set(#field, offsetof(Current, cases.event.field));
#define CONTEXT(event) C(event, dev) C(event, context)
#define IMAGE(event) CONTEXT(event) C(event, module) C(event, size) C(event, handle)
#define LEVEL(level) F(level##InfoSize) F(level##InfoAttributeSizes)
  // clang-format off
  LAYOUT(event, CUDBGEvent, F(kind))
  LAYOUT(imageLoaded, CUDBGEvent, IMAGE(elfImageLoaded))
  LAYOUT(imageUnloaded, CUDBGEvent, IMAGE(elfImageUnloaded))
  LAYOUT(functionsLoaded, CUDBGEvent, CONTEXT(functionsLoaded) C(functionsLoaded, module))
  LAYOUT(contextCreate, CUDBGEvent, CONTEXT(contextCreate))
  LAYOUT(contextDestroy, CUDBGEvent, CONTEXT(contextDestroy))
  LAYOUT(internalError, CUDBGEvent, C(internalError, errorType))
  LAYOUT(gridInfo, CUDBGGridInfo, F(functionEntry) F(gridDim) F(blockDim) F(clusterDim))
  LAYOUT(deviceInfoSizes, CUDBGDeviceInfoSizes, F(requiredBufferSize) LEVEL(device) LEVEL(sm) LEVEL(warp) LEVEL(lane))
  LAYOUT(deviceInfo, CUDBGDeviceInfo, F(deviceAttributeFlags))
  LAYOUT(smInfo, CUDBGSMInfo, F(warpValidMask) F(warpBrokenMask) F(smAttributeFlags))
  LAYOUT(warpInfo, CUDBGWarpInfo,
         F(gridId) F(blockIdx) F(baseThreadIdx) F(validLanes) F(activeLanes) F(warpAttributeFlags))
  LAYOUT(laneInfo, CUDBGLaneInfo, F(virtualPC))
  LAYOUT(warpState, CUDBGWarpState,
         F(gridId) F(errorPC) F(blockIdx) F(validLanes) F(activeLanes) F(errorPCValid) F(lane) F(clusterIdx)
         F(clusterDim) F(clusterExceptionTargetBlockIdxValid) F(clusterExceptionTargetBlockIdx))
  LAYOUT(laneState, CUDBGLaneState, F(virtualPC) F(threadIdx) F(exception))
  LAYOUT(warpResources, CUDBGWarpResources, F(numRegisters))
  // clang-format on
#undef LAYOUT
#undef F
#undef C
#undef CONTEXT
#undef IMAGE
#undef LEVEL
  return all;
}
