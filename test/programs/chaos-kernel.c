#include <mockaccel_device.h>

__kernel void on_device(long** parameters) {
  long* data = *parameters;
  long i = data[0];
  data[1 + threadIdx.x] = 3 * i + 1;  // @store
}
