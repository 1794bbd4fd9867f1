// Makes calls of the mock's runtime that fail. Usage: failing-calls COUNT
#include <mockaccel.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  for (int i = atoi(argv[argc - 1]); i > 0; i--) ma_set_device(MA_DEVICES);  // @device
  ma_module_load("/no/such 100%.elf");                                       // @load
  return ma_set_device(0);
}
