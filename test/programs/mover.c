// Moves a generated function, as a compacting JIT does, and runs it only after a second line. Usage: mover SCENARIO
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 21, PLACE = (1 << 20) - 20, AFTER_CALL = 21, TRAP = 0xcc };
static unsigned char* const generated = (unsigned char*)0x10000000;
// Four pushes, two moves, a call of `answer`, and then additions and pops.
static const char kCode[] =
    "\x53\x55\x41\x54\x41\x55\xbb\x11\x22\x33\x44\xbd\x55\x66\x77\x08\xe8....\x83\xc0\x01\x83\xc0\x02\x83\xc0\x03"
    "\x41\x5d\x41\x5c\x5d\x5b\xc3";
static unsigned char lookalike[64];

int answer(void) { return 36; }

void moved(void) {}

static unsigned char* map(void* address, int protection) {
  return mmap(address, SIZE, PROT_READ | PROT_WRITE | protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void relocate(unsigned char* code) {
  int distance = (unsigned char*)answer - (code + AFTER_CALL);
  memcpy(code + AFTER_CALL - sizeof distance, &distance, sizeof distance);
}

int main(int argc, char** argv) {
  setlinebuf(stdout);
  relocate(memcpy(map(generated, PROT_EXEC), kCode, sizeof kCode));
  puts("ready");
  getchar();

  unsigned char* space = map(generated + 2 * SIZE, strcmp(argv[1], "writable") ? PROT_EXEC : 0);
  relocate(memcpy(space + PLACE, generated, sizeof kCode));
  // Data that has a trap's value amid a few of the same bytes.
  memcpy(lookalike + 16, generated + AFTER_CALL - 4, 10);
  munmap(generated, SIZE);
  int status = 0;
  if (strcmp(argv[1], "child") == 0 && fork() == 0) _exit(((int (*)(void))(space + PLACE))() != 42);
  wait(&status);
  moved();

  getchar();
  mprotect(space, SIZE, PROT_READ | PROT_EXEC);
  int result = ((int (*)(void))(space + PLACE))();
  printf("result %d, child %d, data %s\n", result, status, lookalike[20] == TRAP ? "kept" : "changed");
  return 0;
}
