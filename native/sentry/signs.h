// What shows that a process needs the watcher: a built-in plugin's runtime, or LeakSanitizer. A test compares these
// with the plugins.
#pragma once

namespace sentry {

// `libcuda.so` names `libcuda.so.1` too.
constexpr const char* kLibraries[] = {"libmockaccel.so", "libcuda.so", "libhsa-runtime64.so",
                                      "libasan.so",      "liblsan.so", "libclang_rt"};
// For a program that has one of them linked in.
constexpr const char* kSymbols[] = {"ma_debug_device_started", "cuInit", "hsa_init", "__lsan_do_leak_check"};

}  // namespace sentry
