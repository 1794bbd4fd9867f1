/* What the compiler calls by itself. The linker keeps only those that a kernel uses. */
#include <stddef.h>

#define WEAK __attribute__((weak))

WEAK void* memset(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; i++) ((unsigned char*)to)[i] = (unsigned char)value;
  return to;
}

WEAK void* memmove(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size; i++) {
    size_t at = to < from ? i : size - 1 - i;
    ((char*)to)[at] = ((const char*)from)[at];
  }
  return to;
}

WEAK void* memcpy(void* to, const void* from, size_t size) { return memmove(to, from, size); }

WEAK float sqrtf(float value) {
  __asm__("fsqrt.s %0, %0" : "+f"(value));
  return value;
}

/* Doubles live in integer registers. The numbers are those of DoubleOperation in the simulator. */
#define DOUBLE_UNIT(number, type, a, b)                                                  \
  ({                                                                                     \
    type result;                                                                         \
    __asm__(".insn r 0x0b, 2, " #number ", %0, %1, %2" : "=r"(result) : "r"(a), "r"(b)); \
    result;                                                                              \
  })
#define BINARY(name, number, type) \
  WEAK type name(double a, double b) { return DOUBLE_UNIT(number, type, a, b); }
#define CONVERSION(name, number, to, from, via) \
  WEAK to name(from value) { return DOUBLE_UNIT(number, to, (via)value, 0l); }

BINARY(__adddf3, 0, double)
BINARY(__subdf3, 1, double)
BINARY(__muldf3, 2, double)
BINARY(__divdf3, 3, double)
BINARY(__eqdf2, 4, long)
BINARY(__nedf2, 4, long)
BINARY(__ltdf2, 4, long)
BINARY(__ledf2, 4, long)
BINARY(__gtdf2, 5, long)
BINARY(__gedf2, 5, long)
BINARY(__unorddf2, 6, long)
CONVERSION(__extendsfdf2, 7, double, float, float)
CONVERSION(__truncdfsf2, 8, float, double, double)
CONVERSION(__floatsidf, 9, double, int, long)
CONVERSION(__floatunsidf, 9, double, unsigned, long)
CONVERSION(__floatdidf, 9, double, long, long)
CONVERSION(__floatundidf, 10, double, unsigned long, unsigned long)
CONVERSION(__fixdfsi, 11, int, double, double)
CONVERSION(__fixdfdi, 11, long, double, double)
CONVERSION(__fixunsdfsi, 12, unsigned, double, double)
CONVERSION(__fixunsdfdi, 12, unsigned long, double, double)
CONVERSION(sqrt, 13, double, double, double)
