// Stands in for libamdhip64 under programs that clang has compiled from HIP. As the real one does, it loads a program's
// code object at its first use, and fills memory with a kernel of its own. It serves one source file.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

enum { SUCCESS, INVALID_DEVICE = 101, NOT_READY = 600, LAUNCH_FAILURE = 719 };
enum { MAX_NAMES = 16, BUNDLE_COUNT_AT = 24 };

static const char* bundle;
static ma_module* loaded;
static struct {
  const void* host;
  const char* name;
} names[MAX_NAMES];
static int name_count;
static struct managed {
  void** pointer;
  const void* initial;
  const char* name;
  size_t size;
} managed;
static ma_dim3 next_grid, next_block;

void* __hipRegisterFatBinary(const char* const* wrapper) {
  bundle = wrapper[1];
  return &bundle;
}

void __hipUnregisterFatBinary(void* handle) {}

void __hipRegisterFunction(void* handle, const void* host, const char* name) {
  names[name_count].host = host;
  names[name_count++].name = name;
}

void __hipRegisterVar(void* handle, const void* host, const char* name) { __hipRegisterFunction(handle, host, name); }

void __hipRegisterManagedVar(void* handle, void** pointer, const void* initial, const char* name, size_t size) {
  managed = (struct managed){pointer, initial, name, size};
}

static const char* name_of(const void* host) {
  for (int i = 0; i < name_count; i++)
    if (names[i].host == host) return names[i].name;
  return "";
}

static const char* code_object(size_t* size) {
  const char* gpu = getenv("SIMULATED_GPU");
  for (const char* at = bundle + BUNDLE_COUNT_AT + 8;;) {
    uint64_t entry[3];  // The offset, the size, and the length of the target's name.
    memcpy(entry, at, sizeof entry);
    at += sizeof entry + entry[2];
    *size = entry[1];
    if (memcmp(at - strlen(gpu), gpu, strlen(gpu)) == 0) return bundle + entry[0];
  }
}

static ma_module* module(void) {
  size_t size;
  const char* image = code_object(&size);
  Dl_info file;
  // The bundle's segment lies as far into memory as into the file.
  if (!loaded && dladdr(image, &file))
    loaded = load_code(image, size, realpath(file.dli_fname, NULL), image - (char*)file.dli_fbase);
  if (managed.pointer && !*managed.pointer) {
    *managed.pointer = memcpy(ma_alloc(managed.size), managed.initial, managed.size);
    memcpy(find_symbol(loaded, managed.name), managed.pointer, sizeof(void*));
  }
  return loaded;
}

int __hipPushCallConfiguration(ma_dim3 grid, ma_dim3 block) {
  next_grid = grid;
  next_block = block;
  return SUCCESS;
}

int __hipPopCallConfiguration(ma_dim3* grid, ma_dim3* block) {
  *grid = next_grid;
  *block = next_block;
  return SUCCESS;
}

// The kernels take a pointer, and perhaps an int. The hidden arguments follow, and start with the launch's sizes.
int hipLaunchKernel(const void* host, ma_dim3 grid, ma_dim3 block, void** values) {
  const char* kernel = name_of(host);
  char* arguments = ma_alloc(MA_MAX_PARAMS);
  char* hidden = mempcpy(arguments, values[0], sizeof(void*));
  if (strstr(kernel, "Pii")) hidden = (char*)memcpy(hidden, values[1], sizeof(int)) + sizeof(void*);
  memcpy(mempcpy(hidden, &grid, sizeof grid), (uint16_t[]){block.x, block.y, block.z}, 3 * sizeof(uint16_t));
  ma_dim3 items = {grid.x * block.x, grid.y * block.y, grid.z * block.z};
  return dispatch(module(), kernel, items, block, arguments) ? LAUNCH_FAILURE : SUCCESS;
}

int hipMalloc(void** pointer, size_t size) {
  *pointer = ma_alloc(size);
  return SUCCESS;
}

int hipMemset(void* pointer, int zero, size_t size) {
  ma_module* blit = ma_module_load(getenv("SIMULATED_BLIT_KERNELS"));
  ma_dim3 one = {1, 1, 1}, words = {size / sizeof(int), 1, 1};
  int status = ma_launch(blit, "__amd_rocclr_fillBufferAligned", one, words, &pointer, sizeof pointer);
  return status || ma_synchronize() ? LAUNCH_FAILURE : SUCCESS;
}

int hipMemcpy(void* to, const void* from, size_t size) {
  if (ma_synchronize()) return LAUNCH_FAILURE;
  memcpy(to, from, size);
  return SUCCESS;
}

int hipMemcpyToSymbol(const void* host, const void* from, size_t size) {
  memcpy(find_symbol(module(), name_of(host)), from, size);
  return SUCCESS;
}

int hipSetDevice(int device) { return device == 0 ? SUCCESS : INVALID_DEVICE; }

int hipStreamQuery(void* stream) { return NOT_READY; }
