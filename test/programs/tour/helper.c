// Always optimized, so that even an unoptimized kernel has a variable in a register.
#include "tour.h"

__attribute__((noinline)) int in_register(int seed) {
  int kept = seed * 3 - 20;
  CHANGE(kept);
  CHANGE(kept);  // @kept
  return kept < 0 ? 100 - kept : kept;
}
