/* The device side of the mock accelerator. */
#ifndef MOCKACCEL_DEVICE_H
#define MOCKACCEL_DEVICE_H

#ifdef __cplusplus
#define __kernel extern "C" __attribute__((section(".kernels"), used, retain, noinline))
#else
#define __kernel __attribute__((section(".kernels"), used, retain, noinline))
#endif
/* `used` stops the optimizer from treating these as private to one thread. */
#define __shared__ static __attribute__((section(".shared"), used))
#define __constant__ __attribute__((section(".constant"), used))

/* Without debug information of their own, these belong to the line that uses them. */
#define __MA_INTRINSIC static inline __attribute__((always_inline, nodebug))

typedef struct {
  unsigned x, y, z;
} ma_dim3;

#define __MA_COORDINATES(name, first)                        \
  __MA_INTRINSIC ma_dim3 name(void) {                        \
    ma_dim3 value;                                           \
    __asm__("csrr %0, %1" : "=r"(value.x) : "i"(first));     \
    __asm__("csrr %0, %1" : "=r"(value.y) : "i"(first + 1)); \
    __asm__("csrr %0, %1" : "=r"(value.z) : "i"(first + 2)); \
    return value;                                            \
  }
__MA_COORDINATES(__ma_thread_index, 0xcc0)
__MA_COORDINATES(__ma_block_index, 0xcc3)
__MA_COORDINATES(__ma_block_size, 0xcc6)
__MA_COORDINATES(__ma_grid_size, 0xcc9)
#define threadIdx (__ma_thread_index())
#define blockIdx (__ma_block_index())
#define blockDim (__ma_block_size())
#define gridDim (__ma_grid_size())

/* The device's own instructions have the custom-0 opcode: 0 is the barrier, 1 a failed assertion, 2 double arithmetic.
 */
#define __syncthreads() __asm__ volatile(".insn r 0x0b, 0, 0, x0, x0, x0" ::: "memory")

#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) \
  ((condition) ? (void)0 : ({ __asm__ volatile(".insn r 0x0b, 1, 0, x0, %0, x0" ::"r"(#condition) : "memory"); }))
#endif

#define __MA_ATOMIC_ADD(type)                                                         \
  __MA_INTRINSIC __attribute__((overloadable)) type atomicAdd(type* to, type value) { \
    return __atomic_fetch_add(to, value, __ATOMIC_RELAXED);                           \
  }
/* Each returns the old value. */
__MA_ATOMIC_ADD(int)
__MA_ATOMIC_ADD(unsigned)
__MA_ATOMIC_ADD(long)
__MA_ATOMIC_ADD(unsigned long)
__MA_ATOMIC_ADD(long long)
__MA_ATOMIC_ADD(unsigned long long)
__MA_ATOMIC_ADD(float)

#endif
