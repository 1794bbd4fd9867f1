/* The host side of the mock accelerator. Calls that fail return NULL or nonzero; ma_last_error() says why. */
#ifndef MOCKACCEL_H
#define MOCKACCEL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  unsigned x, y, z;
} ma_dim3;
typedef struct ma_module ma_module;

enum { MA_BAD_ADDRESS = 1, MA_MISALIGNED, MA_ILLEGAL_INSTRUCTION, MA_ASSERT_FAILED, MA_FAILED };
enum { MA_MAX_BLOCK_THREADS = 1024, MA_MAX_PARAMS = 4096, MA_DEVICES = 4 };

/* Chooses the device, at first 0, that the calling thread loads, allocates and waits on. Each has memory of its own. */
int ma_set_device(unsigned device);

ma_module* ma_module_load(const char* path);
ma_module* ma_module_load_image(const void* image, size_t size);
/* Waits for earlier launches. */
void ma_module_unload(ma_module* module);

/* Global memory: zeroed, and at one address on host and device. */
void* ma_alloc(size_t size);
/* Waits for earlier launches. */
void ma_free(void* memory);

/* Returns at once; launches run in order, on the module's device. The kernel gets a pointer to a copy of the
 * parameters. */
int ma_launch(ma_module* module, const char* kernel, ma_dim3 grid, ma_dim3 block, const void* params, size_t size);
/* Waits for all launches of the device. Returns 0, or the first fault since the last call. */
int ma_synchronize(void);

/* The calling thread's last failure, in words. */
const char* ma_last_error(void);

#ifdef __cplusplus
}
#endif
#endif
