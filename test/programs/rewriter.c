// Changes its code under a debugger. Usage: rewriter SCENARIO. It waits for a line before it starts and before it ends.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, OFFSET = 0x100, LOADS = 0x100, TRAP = 0xcc };
static unsigned char* page = (unsigned char*)0x10000000;
static unsigned char expected[PAGE];
extern char __executable_start[], __etext[];

void changed(void) {}

long busy(long i) { return i + 1; }

static void map(int protection) { mmap(page, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0); }

static void put(int at, const void* bytes, size_t size) {
  memcpy(page + OFFSET + at, bytes, size);
  memcpy(expected + OFFSET + at, bytes, size);
}

static long padding_sum(void) {
  long sum = 0;
  for (char* at = __etext; (long)at % PAGE; at++) sum = 31 * sum % 1000003 + *at;
  return sum;
}

int main(int argc, char** argv) {
  const char* scenario = argv[1];
  setlinebuf(stdout);
  map(PROT_READ | PROT_WRITE | PROT_EXEC);
  put(0, "\xb8\x01\0\0\0\xc3", 6);                                 // mov $1, %eax; ret
  for (int i = 0; i < 5; i++) put(LOADS + 10 * i, "\x48\xb8", 2);  // movabs $0, %rax
  put(LOADS + 50, "\xc3", 1);
  put(-OFFSET, "\xb8\x01\0\0\0\xc3", 6);
  put(PAGE - 1 - OFFSET, "\xc3", 1);
  long padding = padding_sum(), total = 0;
  puts("ready");
  getchar();

  if (strncmp(scenario, "data", 4) == 0) {
    map(PROT_READ | PROT_WRITE);
    for (int at = 0; at < PAGE; at++)
      expected[at] = (at == OFFSET || at % (PAGE - 1) == 0) && scenario[4] ? TRAP : 1 + at % 7;
    memcpy(page, expected, PAGE);
  }
  if (strcmp(scenario, "other-code") == 0) put(0, "\x31\xc0\xc3", 3);
  if (strcmp(scenario, "filler") == 0) put(0, "\xcc\xcc\xcc\xcc\xcc\xcc", 6);
  if (strcmp(scenario, "operand") == 0) put(1, "\xcc\x07", 2);
  for (int i = 0; i < 5 && strcmp(scenario, "operands") == 0; i++) put(LOADS + 10 * i + 2, "12345678", 8);
  if (strcmp(scenario, "neighbours") == 0) put(-16, "PQRSTUVWPQRSTUVW", 16), put(1, "XYZ[PQRSTUVWPQRS", 16);
  // Loads again, but four bytes sooner, and with a trap's value in an operand.
  for (int i = 0; i < 5 && strcmp(scenario, "shifted") == 0; i++)
    put(LOADS + 10 * i - 4,
        "\x49\xb9"
        "12\xcc"
        "45678",
        10);
  if (strcmp(scenario, "moved") == 0) page = mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page + 2 * PAGE);
  if (strcmp(scenario, "copied") == 0) {
    char* copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("returns %#x\n", ((int (*)(void))memcpy(copy + 77, page + OFFSET, 64))());
  }
  for (int i = 0; i < 100; i++) {
    // This brings the file's own bytes back to the end of the code, where the server keeps its copies.
    if (i == 50 && strcmp(scenario, "reload") == 0) madvise((void*)((long)__etext & -PAGE), PAGE, MADV_DONTNEED);
    total += busy(i);
  }
  if (fork() == 0) _exit(memcmp(page, expected, PAGE) != 0 || padding_sum() != padding);
  int status;
  wait(&status);
  changed();
  if (strcmp(scenario, "operand") == 0) printf("returns %#x\n", ((int (*)(void))(page + OFFSET))());

  getchar();
  int is_intact = memcmp(page, expected, PAGE) == 0 && padding_sum() == padding;
  printf("total %ld, child %d, %s\n", total, status, is_intact ? "intact" : "CORRUPT");
  return 0;
}

// So that `busy` is not on the last page of the code.
__asm__(".text\n.fill 4096, 1, 0x90");
