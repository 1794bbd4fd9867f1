// Usage: modules KERNEL-FILE reload|many|thinned|waiting|fork COUNT [LAST-KERNEL-FILE]
// `many` loads the file that often. `thinned` then unloads all but every tenth, and runs those; `waiting` waits
// for a line on stdin.
#include <mockaccel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// The serial number goes after the file's end, so that no two images need be equal.
static ma_module* load_from_memory(const char* path, int serial) {
  static char image[1 << 20];
  FILE* file = fopen(path, "r");
  size_t size = fread(image, 1, sizeof image - sizeof serial, file);
  fclose(file);
  memcpy(image + size, &serial, sizeof serial);
  return ma_module_load_image(image, size + sizeof serial);
}

static int fill(ma_module* module) {
  static int* data;
  if (!data) data = ma_alloc(33 * sizeof *data);
  data[32] = 0;
  ma_launch(module, "fill", (ma_dim3){1, 1, 1}, (ma_dim3){32, 1, 1}, &data, sizeof data);
  return ma_synchronize() == 0 && data[32] == 31;
}

static ma_module* modules[1 << 16];

static int load_all(const char* path, const char* mode, int count) {
  int good = 0;
  for (int i = 0; i < count; i++) {
    if (strcmp(mode, "fork") == 0) {
      if (fork() == 0) exit(!fill(ma_module_load(path)));
    } else if (strcmp(mode, "reload") == 0) {
      good += fill(modules[i] = load_from_memory(path, 0));
      ma_module_unload(modules[i]);
    } else {
      modules[i] = load_from_memory(path, i);
    }
  }
  return good;
}

int main(int argc, char** argv) {
  int count = atoi(argv[3]);
  int good = load_all(argv[1], argv[2], count);  // @load
  if (strcmp(argv[2], "thinned") == 0) {         // @loaded
    for (int i = 0; i < count; i++) {
      if (i % 10) ma_module_unload(modules[i]);
    }
    for (int i = 0; i < count; i += 10) good += fill(modules[i]);
  }
  if (strcmp(argv[2], "waiting") == 0) {
    puts("ready");
    fflush(stdout);
    getchar();
  }
  for (int status; wait(&status) > 0;) good += status == 0;
  if (argc > 4) good += fill(ma_module_load(argv[4]));
  printf("%d good\n", good);
  return 0;
}
