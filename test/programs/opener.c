// Waits for a line, then opens a library, which takes it over the breakpoint that every debugger has in the loader.
#include <dlfcn.h>
#include <stdio.h>

volatile int opened;

void open_library(const char* path) { opened = dlopen(path, RTLD_NOW) != NULL; }

int main(int argc, char** argv) {
  puts("ready");
  fflush(stdout);
  getchar();
  open_library(argv[argc - 1]);
  printf("opened %d\n", opened);
  return 0;
}
