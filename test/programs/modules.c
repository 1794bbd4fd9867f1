// Usage: modules KERNEL-FILE reload|many|fork COUNT [LAST-KERNEL-FILE]
#include <mockaccel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static ma_module* load_from_memory(const char* path) {
  static char image[1 << 20];
  FILE* file = fopen(path, "r");
  size_t size = fread(image, 1, sizeof image, file);
  fclose(file);
  return ma_module_load_image(image, size);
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
  for (int i = 0; i < count; i++) {
    if (strcmp(argv[2], "fork") == 0) {
      if (fork() == 0) exit(!fill(ma_module_load(argv[1])));
      continue;
    }
    ma_module* module = load_from_memory(argv[1]);
    if (strcmp(argv[2], "many") == 0) continue;
    good += fill(module);
    ma_module_unload(module);
  }
  for (int status; wait(&status) > 0;) good += status == 0;
  if (argc > 4) good += fill(ma_module_load(argv[4]));
  printf("%d good\n", good);
  return 0;
}
