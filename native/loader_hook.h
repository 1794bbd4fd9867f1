// The kernel forces a breakpoint's SIGTRAP on a thread that blocks or ignores it: it unblocks the signal, and resets
// its action for the whole process. Many libraries load others from threads that block everything.
#pragma once
#include <cstdint>

// Makes the dynamic loader's `function`, which only returns, call another such with SIGTRAP unblocked, and then put
// mask and action back. With no tracer that only lets a pending SIGTRAP in early, so it stays. Returns the function in
// which to set a breakpoint: the other, or `function` if there is no room. `base` is where the loader starts.
uint64_t ShelterLoaderHook(int memory, uint64_t base, uint64_t function);
