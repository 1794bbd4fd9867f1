// Lanes part ways in every way that C has. Each leaves a trail of where it has been.
#include <mockaccel_device.h>

__attribute__((noinline)) void visit(volatile int* trail, int place) {
  *trail = *trail * 3 + place;  // @visit
}

__attribute__((noinline)) void choose(volatile int* trail, int id) {
  if (id == 4) return;
  if (id & 1)
    visit(trail, 1);
  else
    visit(trail, 2);
}

__kernel void part(int** data) {
  volatile int* trail = *data + 1 + threadIdx.x;
  int id = threadIdx.x & 7, turns = 0;
  if (id == 7) return;
  for (; turns < (id & 3); turns++) {  // @loop
    if (id == 3 && turns == 1) break;
    visit(trail, 0);
  }
  if (id > 1) choose(trail, id);
  visit(trail, turns);
}
