// Moves a generated function, as a compacting JIT does, and runs it only after a second line. Usage: mover SCENARIO
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 21, PLACE = (1 << 20) - 20, AFTER_CALL = 21, TWIN = 0x100, NOPS = 0x200, NOP = 0x90, TRAP = 0xcc };
static unsigned char* const generated = (unsigned char*)0x10000000;
// Four pushes, two moves, a call of `answer`, and then additions and pops.
static const char kCode[] =
    "\x53\x55\x41\x54\x41\x55\xbb\x11\x22\x33\x44\xbd\x55\x66\x77\x08\xe8....\x83\xc0\x01\x83\xc0\x02\x83\xc0\x03"
    "\x41\x5d\x41\x5c\x5d\x5b\xc3";

int answer(void) { return 36; }

void moved(void) {}

static unsigned char* map(void* address, int protection) {
  return mmap(address, SIZE, PROT_READ | PROT_WRITE | protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void relocate(unsigned char* code) {
  int distance = (unsigned char*)answer - (code + AFTER_CALL);
  memcpy(code + AFTER_CALL - sizeof distance, &distance, sizeof distance);
}

static int call(unsigned char* code) {
  mprotect((void*)((size_t)code & -SIZE), SIZE, PROT_READ | PROT_EXEC);
  return ((int (*)(void))code)();
}

int main(int argc, char** argv) {
  setlinebuf(stdout);
  relocate(memcpy(map(generated, PROT_EXEC), kCode, sizeof kCode));
  // The same, but that it starts its additions with another opcode.
  memcpy(generated + TWIN, generated, sizeof kCode);
  generated[TWIN + AFTER_CALL] = 0x81;
  memset(generated + NOPS, NOP, 64);
  puts("ready");
  getchar();

  unsigned char* space = map(generated + 2 * SIZE, strstr(argv[1], "writable") ? 0 : PROT_EXEC);
  unsigned char* code = memcpy(space + PLACE, generated, sizeof kCode);
  relocate(code);
  // Data that has a trap's value amid a few of the same bytes, and amid many that are all alike.
  unsigned char* data = calloc(256, 1);
  memcpy(data + 16, generated + AFTER_CALL - 4, 10);
  memset(data + 128, NOP, 128);
  data[192] = TRAP;
  if (!strstr(argv[1], "kept")) memset(generated, 0, SIZE);
  int status = 0;
  if (strstr(argv[1], "child") && fork() == 0) _exit(call(code) != 42);
  wait(&status);
  moved();

  getchar();
  if (strstr(argv[1], "back")) relocate(code = memcpy(generated, code, sizeof kCode));
  bool is_kept = data[20] == TRAP && data[192] == TRAP;
  printf("result %d, child %d, data %s\n", call(code), status, is_kept ? "kept" : "changed");
  return 0;
}
