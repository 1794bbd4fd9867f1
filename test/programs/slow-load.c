// The instruction at `slow_load` says "waiting", and lasts until a line is typed.
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  int faults = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
  void* page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct uffdio_register range = {{(long)page, 4096}, UFFDIO_REGISTER_MODE_MISSING};
  if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(faults, UFFDIO_REGISTER, &range)) return 9;
  if (fork() == 0) {
    struct uffd_msg message;
    if (read(faults, &message, sizeof message) < 0) return 9;
    dprintf(1, "waiting\n");
    return getchar() == EOF;
  }
  // The page is filled when the last descriptor is closed.
  close(faults);
  __asm__ volatile("slow_load: movb (%0), %%al" : : "r"(page) : "rax");
  pause();
}
