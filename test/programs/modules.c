// Usage: modules KERNEL-FILE reload|many|thinned|fork COUNT [LAST-KERNEL-FILE]
// `many` loads the file that often. `thinned` then unloads all but every tenth, and runs those.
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

int main(int argc, char** argv) {
  int count = atoi(argv[3]), good = 0;
  ma_module* modules[count];
  for (int i = 0; i < count; i++) {
    if (strcmp(argv[2], "fork") == 0) {
      if (fork() == 0) exit(!fill(ma_module_load(argv[1])));
    } else if (strcmp(argv[2], "reload") == 0) {
      good += fill(modules[i] = load_from_memory(argv[1], 0));
      ma_module_unload(modules[i]);
    } else {
      modules[i] = load_from_memory(argv[1], i);
    }
  }
  if (strcmp(argv[2], "thinned") == 0) {  // @loaded
    for (int i = 0; i < count; i++) {
      if (i % 10) ma_module_unload(modules[i]);
    }
    for (int i = 0; i < count; i += 10) good += fill(modules[i]);  // @thinned
  }
  for (int status; wait(&status) > 0;) good += status == 0;
  if (argc > 4) good += fill(ma_module_load(argv[4]));
  printf("%d good\n", good);
  return 0;
}
