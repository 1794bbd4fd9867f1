// The device's two kinds of caller.
#pragma once

#include <span>

#include "device.h"

struct Reply {
  int64_t result = 0;
  std::vector<uint8_t> data{};

  void Append(const void* bytes, size_t size) {
    data.insert(data.end(), static_cast<const uint8_t*>(bytes), static_cast<const uint8_t*>(bytes) + size);
  }
};

// Whether the request must wait until every launch has ended.
bool WaitsForLaunches(const ma_request& request);
// `rest` is the name and the parameters.
Reply ServeHost(Device& device, const ma_request& request, std::span<const uint8_t> rest);
Reply ServeDebugger(Device& device, const madbg_request& request, std::span<const uint8_t> input);
