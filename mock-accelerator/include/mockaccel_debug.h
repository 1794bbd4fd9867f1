/* The mock accelerator's debug API, in libmockaccel-debug.so.
 *
 * The host runtime calls ma_debug_device_started() once a device exists, before any kernel runs on it. From then on
 * that device's string in its `char ma_debug_endpoints[4][64]` is not empty. A debugger passes it to madbg_attach. */
#ifndef MOCKACCEL_DEBUG_H
#define MOCKACCEL_DEBUG_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Before a call of mockaccel.h returns a failure, the host runtime passes this to ma_debug_api_error(). */
typedef struct {
  char call[32];
  char error[576];
} ma_api_error;

enum { MADBG_LANES = 32, MADBG_MAX_DATA = 65536, MADBG_LOCAL_SIZE = 65536 };
/* A pointer to local or parameter memory is the address in that space plus this. */
#define MADBG_LOCAL_APERTURE 0x1000000000000ull
#define MADBG_PARAM_APERTURE 0x2000000000000ull
#define MADBG_NO_WAVE 0ull

/* Global and constant addresses are pointers. The other spaces start at 0. */
enum madbg_space { MADBG_GLOBAL = 1, MADBG_CONSTANT, MADBG_PARAM, MADBG_SHARED, MADBG_LOCAL };

/* The operations from MADBG_WAVES on need a suspended device, except for global and constant memory. */
enum madbg_operation {
  MADBG_SUSPEND = 0x100,
  /* Runs all waves if `count` is nonzero, and else those whose ids are the input. `wave`, if any, takes one step.
   * A wave that an event left on a breakpoint goes past it. */
  MADBG_RESUME,
  /* Output: madbg_event[]. There are events only while the device is suspended, and each event suspends it. */
  MADBG_TAKE_EVENTS,
  /* Lets the host threads go on that wait in a module load or unload. */
  MADBG_ACKNOWLEDGE_MODULES,
  /* Output: at most `count` madbg_module, from the id `address` on. */
  MADBG_MODULES,
  /* Output: `count` bytes from offset `address` of the image of module `wave`. */
  MADBG_MODULE_IMAGE,
  /* Output: madbg_launch[], from index `address` on. The first is the one that runs. */
  MADBG_LAUNCHES,
  /* Output: madbg_wave[], from the id `address` on; or only `wave`, if it is given and still there. */
  MADBG_WAVES,
  /* Output: madbg_registers, and then that of MADBG_READ_ALL_LOCALS and of MADBG_CALL_STACKS. */
  MADBG_READ_WAVE,
  /* Input: the value for register `address` of a lane; 0 to 31 are x, and 32 to 63 are f. */
  MADBG_WRITE_REGISTER,
  /* Output: for each lane a 64-bit count and that many madbg_call, outermost first; from `lane` on, as many as fit. */
  MADBG_CALL_STACKS,
  /* Output: up to `count` bytes. */
  MADBG_READ_MEMORY,
  /* Output: `count` bytes of local memory of each lane in turn. */
  MADBG_READ_ALL_LOCALS,
  MADBG_WRITE_MEMORY,
  MADBG_INSERT_BREAKPOINT,
  MADBG_REMOVE_BREAKPOINT,
  /* Input: madbg_watch[], which replace the earlier ones. */
  MADBG_SET_WATCHES,
  /* Ends the launch with the wave's fault, as would have happened without a debugger. */
  MADBG_DELIVER_FAULT,
  /* Output: for `wave` and those with the next ids, as many as fit: each lane's `count` bytes of local memory at
   * `address`, or without a `space` its register `address`. */
  MADBG_READ_COLUMN,
  /* Output: madbg_allocation[], from index `address` on. Those that hold modules are left out. */
  MADBG_ALLOCATIONS,
  /* Output: for `wave` and those with the next ids, the one call stack that all of its live lanes have, as in
   * MADBG_CALL_STACKS. It ends before a wave whose lanes differ. */
  MADBG_COMMON_STACKS,
};

typedef struct {
  uint32_t operation, space, lane, count;
  uint64_t wave, address;
} madbg_request;

enum madbg_event_kind {
  MADBG_BREAKPOINT = 1,
  MADBG_STEPPED,
  /* The pc is the faulting instruction's, which has had no effect. `address` is the bad one, or an assertion's text. */
  MADBG_FAULT,
  /* The instruction has completed. `fault` is the space of `address`, `lanes` has a bit for each
   * lane that has met the watch, and `lane` is the last. */
  MADBG_WATCH,
  /* Only some waves were resumed, and all of those have ended or wait at a barrier. */
  MADBG_STALLED,
  /* `address` is the module's id. The host thread waits for MADBG_ACKNOWLEDGE_MODULES. */
  MADBG_MODULE_LOADED,
  MADBG_MODULE_UNLOADED,
};

typedef struct {
  uint32_t kind, lane, fault, lanes;
  uint64_t wave, address;
} madbg_event;

typedef struct {
  uint64_t id, bias, size, image_size, constant_start, constant_size, shared_start, shared_size;
  char name[256];
} madbg_module;

typedef struct {
  uint64_t id, module, entry, blocks_done;
  uint32_t grid[3], block[3];
} madbg_launch;

typedef struct {
  uint64_t id, launch, pc;
  uint32_t block[3], first_thread, live, active, at_barrier, reserved;
} madbg_wave;

typedef struct {
  uint64_t pc[MADBG_LANES], x[32][MADBG_LANES];
  uint32_t f[32][MADBG_LANES];
} madbg_registers;

typedef struct {
  uint64_t return_address, stack_pointer;
} madbg_call;

/* In shared or local memory, it is the copy of that lane of that wave. */
typedef struct {
  uint64_t address;
  uint32_t size, on_read : 1, on_write : 1, space, lane;
  uint64_t wave;
} madbg_watch;

typedef struct {
  uint64_t start, size;
} madbg_allocation;

typedef struct madbg_session madbg_session;

/* The device is suspended afterwards. Returns NULL and sets errno on failure. */
madbg_session* madbg_attach(const char* endpoint);
/* Removes all breakpoints and watches, and lets the device run. The same happens if the debugger dies. */
void madbg_detach(madbg_session* session);
/* Becomes readable when there are events, and ends when the device does. Read and drop its bytes. */
int madbg_notifier(madbg_session* session);
/* Returns the size of the output, or -errno: ESRCH for no such wave or lane, EFAULT, EINVAL, EBUSY while the device
 * runs, and EPIPE or ETIMEDOUT when it is lost. `output` has room for MADBG_MAX_DATA bytes. */
long madbg_perform(madbg_session* session, const madbg_request* request, const void* input, size_t size, void* output);
/* For a request that only reads. The device answers meanwhile, which saves the wait if it is the next one performed. */
void madbg_ask_ahead(madbg_session* session, const madbg_request* request);

#ifdef __cplusplus
}
#endif
#endif
