// Loads known values into registers, traps, and prints what they hold afterwards. Usage: vectors [avx512]
#include <stdio.h>

int main(int argc, char** argv) {
  long values[8] = {1, 2, 3, 4, 5, 6, 7, 8}, low[8] = {0}, high[8] = {0};
  int mask = 0x5a;
  if (argc > 1) {
    __asm__ volatile(
        "vmovdqu64 %3, %%zmm3; vmovdqu64 %3, %%zmm20; kmovw %2, %%k2; int3;"
        "vmovdqu64 %%zmm3, %0; vmovdqu64 %%zmm20, %1; kmovw %%k2, %2"
        : "=m"(low), "=m"(high), "+m"(mask)
        : "m"(values));
  } else {
    __asm__ volatile("vzeroall; vmovdqu %2, %%ymm3; fld1; fldz; int3; fninit; vmovdqu %%ymm3, %0; vmovdqu %%ymm9, %1"
                     : "=m"(low), "=m"(high)
                     : "m"(values));
  }
  printf("%ld %ld %ld %ld %x\n", low[3], low[7], high[3], high[7], mask);
  return 0;
}
