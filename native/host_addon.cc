#include "host_addon.h"

static Napi::Object Init(Napi::Env, Napi::Object exports) {
  ExportTracing(exports);
  ExportWaiting(exports);
  ExportPeers(exports);
  ExportSpawn(exports);
  ExportCopying(exports);
  ExportSystem(exports);
  ExportEncoding(exports);
  return exports;
}

NODE_API_MODULE(host, Init)
