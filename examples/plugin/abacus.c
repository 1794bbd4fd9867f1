// A toy accelerator and a program that uses it. Its lanes live in the program's memory, and move when it turns them.
#include <stdint.h>
#include <stdio.h>

enum { LANES = 8, SCRATCH_SIZE = 16 };

struct lane {
  uint64_t pc, sum;
  uint8_t scratch[SCRATCH_SIZE];
};

struct {
  uint64_t is_on;
  struct lane lanes[LANES];
} abacus;

// Runtimes have an empty function like this one, for a debugger to break on.
__attribute__((noinline)) void abacus_switched_on(void) { __asm__ volatile(""); }

void turn(int round) {
  for (int i = 0; i < LANES; i++) {
    struct lane* lane = &abacus.lanes[i];
    lane->pc += 4;
    lane->sum += i;
    lane->scratch[round] = 16 * i + round;
  }
}

int main(void) {
  abacus.is_on = 1;
  abacus_switched_on();
  for (int round = 0; round < 4; round++) turn(round);
  printf("lane 5 has %lu\n", abacus.lanes[5].sum);
  return 0;
}
