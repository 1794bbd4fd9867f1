#pragma once
#include <sys/mman.h>

namespace sentry {

// Zeros that a later child shares with us, or null.
template <typename T>
T* MapShared() {
  void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<T*>(memory);
}

}  // namespace sentry
