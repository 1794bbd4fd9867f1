// Prints the process state that a program inherits, and its arguments.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char** argv) {
  printf("<state>\n");
  for (int fd = 0; fd < 256; fd++) {
    if (fcntl(fd, F_GETFD) >= 0) printf("fd %d%s\n", fd, fcntl(fd, F_GETFL) & O_NONBLOCK ? " non-blocking" : "");
  }
  char line[4096];
  for (FILE* status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
    if (strncmp(line, "SigBlk", 6) == 0 || strncmp(line, "SigIgn", 6) == 0) fputs(line, stdout);
  }
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  printf("files %lu\ndirectory %s\n", files.rlim_cur, getcwd(line, sizeof line));
  for (char** variable = environ; *variable; variable++) {
    if (strstr(*variable, "NODE_") || strstr(*variable, "ACCEL_") || strncmp(*variable, "TEST_", 5) == 0)
      puts(*variable);
  }
  for (int i = 1; i < argc; i++) printf("argument [%s]\n", argv[i]);
  printf("</state>\n");
  return 0;
}
