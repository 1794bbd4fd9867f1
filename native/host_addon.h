#pragma once

#include "addon_support.h"

// Each adds its functions to the host addon; host-addon.ts declares them.
void ExportTracing(Napi::Object exports);
void ExportSpawn(Napi::Object exports);
void ExportSystem(Napi::Object exports);
void ExportEncoding(Napi::Object exports);
