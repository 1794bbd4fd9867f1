// Loops on one line, of every kind of instruction, and places for busy breakpoints. Usage: lines SCENARIO
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

volatile long total, ticks, divisor = 1;
volatile double real = 1;
volatile long double wide = 1;
char text[300];
static sigjmp_buf escape;

__attribute__((noinline)) static long twice(long value) { return 2 * value; }

// clang-format off
__attribute__((noinline)) void loops(void) {
  for (int i = 0; i < 60; i++) total += i * i;
  for (int i = 0; i < 60; i++) real = real * 1.01 + i;
  for (int i = 0; i < 40; i++) wide = wide * 1.5L + i;
  for (int i = 0; i < 20; i++) total += twice(i);
  for (int i = 0; i < 60; i++) switch (i % 7) { case 0: total++; break; case 1: total *= 3; break; case 2: total -= 9; break; case 3: total ^= 5; break; case 4: total /= 2; break; default: total += 7; }
  for (int i = 0; i < 60; i++) if (total++ % 97 == 96) goto out;
  total = -total;
out:
  for (int i = 0; i < 99; i++) text[i] = 'a' + (total + i) % 26;
  { char* to = text + 100; long left = 150; __asm__ volatile("rep stosb" : "+D"(to), "+c"(left) : "a"('x') : "memory"); }
  for (int i = 0; i < 20; i++) { long pid = 39; __asm__ volatile("syscall" : "+a"(pid) : : "rcx", "r11"); total += pid > 0; }
  for (int i = 0; i < 99; i++) __asm__ volatile("jmp 1f; .byte 0xcc, 0xe8, 0x0f; 1:");
  for (int i = 0;; i++) if (total++, i == 70) return;
}
// clang-format on

__attribute__((noinline)) void busy(long index) {
  total += index;  // @global
}

__attribute__((noinline)) long divide(long index) {
  long result;
  __asm__ volatile("cqo; .globl division; division: idivq divisor(%%rip)" : "=a"(result) : "a"(index) : "rdx");
  return result;
}

static void on_tick(int signal) { ticks += signal == SIGALRM; }

static void on_fault(int signal, siginfo_t* info, void* context) {
  extern char division[];
  (void)context;
  printf("signal %d %s\n", signal, info->si_addr == division ? "in place" : "elsewhere");
  siglongjmp(escape, 1);
}

static void* keep_busy(void* unused) {
  for (long i = 0; i < 1000; i++) divide(i);
  return unused;
}

int main(int argc, char** argv) {
  if (argc < 2) loops();
  if (argc == 2 && !strcmp(argv[1], "busy")) {
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 700}, {0, 700}}, NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, keep_busy, NULL);
    for (long i = 0; i < 1000; i++) busy(i);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  }
  if (argc == 2 && !strcmp(argv[1], "fault")) {
    sigaction(SIGFPE, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    keep_busy(NULL);
    divisor = 0;
    if (!sigsetjmp(escape, 1)) divide(1);
  }
  printf("total %ld\n", total);
  return 0;
}
