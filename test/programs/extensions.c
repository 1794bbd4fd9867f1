// Stops with state in registers that only some processors have. Usage: extensions tiles|shadow-stack
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, ENABLE_SHADOW_STACK = 0x5001 };

void stop(void) { __asm__("int3"); }

int main(int argc, char** argv) {
  static unsigned char config[64] = {[0] = 1, [18] = 64, [49] = 16}, rows[1024];
  if (strcmp(argv[1], "tiles") == 0) {
    for (int i = 0; i < 1024; i++) rows[i] = i;
    syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA);
    __asm__("ldtilecfg (%0); tileloadd (%1,%2), %%tmm1" ::"r"(config), "r"(rows), "r"(64l) : "memory");
  } else {
    // A function could not return, since the new shadow stack lacks its return address.
    long number = SYS_arch_prctl;
    __asm__ volatile("syscall" : "+a"(number) : "D"(ENABLE_SHADOW_STACK), "S"(1) : "rcx", "r11");
  }
  stop();
  _exit(0);
}
