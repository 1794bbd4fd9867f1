// Each kernel gets an array with one flag, and then a number for each thread.
#include <mockaccel_device.h>

#define ID (blockIdx.x * blockDim.x + threadIdx.x)

__kernel void fill(int** data) {
  int id = ID;
  float half = id * 0.5f;
  (*data)[1 + id] = id + (half < 0);  // @fill
}

__attribute__((noinline)) void await(volatile int* flag) {
  while (*flag == 0) continue;  // @await
}

__kernel void spin(int** data) {
  int id = ID;
  (*data)[1 + id] = 1;
  await(*data);         // @spin
  (*data)[1 + id] = 2;  // @released
}

__kernel void exchange(int** data) {
  __shared__ int tile[128];
  int id = ID;
  int* mine = &tile[threadIdx.x];
  int* own = &id;
  *mine = 100 + *own;                                    // @before
  __syncthreads();                                       // @barrier
  (*data)[1 + id] = tile[blockDim.x - 1 - threadIdx.x];  // @after
}  // @end

__kernel void bad_address(int** data) {
  int* place = ID == 70 ? (int*)0x40 : *data;
  *place = 1;  // @bad
}

__kernel void misaligned(int** data) { *(int*)((char*)*data + (ID == 70 ? 2 : 0)) = 1; }

__kernel void illegal(int** data) {
  if (ID == 70) __builtin_trap();
}

__kernel void asserting(int** data) { assert(ID != 70); }

__attribute__((noinline)) int descend(int depth) {
  if (depth == 0) return 1;           // @bottom
  return descend(depth - 1) + depth;  // @descend
}

__kernel void recurse(int** data) { (*data)[1 + ID] = descend(threadIdx.x % 4 + 2); }

struct mixed {
  float ratio;
  int count;
};
struct floats {
  float a, b;
};

__attribute__((noinline)) float give_float(void) { return 1.5f; }
__attribute__((noinline)) double give_double(void) { return -2.25; }
__attribute__((noinline)) struct mixed give_mixed(void) { return (struct mixed){0.5f, -7}; }
__attribute__((noinline)) struct floats give_floats(void) { return (struct floats){3.5f, 4.5f}; }
__attribute__((noinline)) int* give_pointer(int* pointer) { return pointer; }

__kernel void results(int** data) {
  int local = 41;
  (*data)[1] = give_float() + give_double() + give_mixed().count + give_floats().b + *give_pointer(&local);
}

// In a block of two waves, the first cannot finish until the second has run.
__kernel void handshake(int** data) {
  if (threadIdx.x == blockDim.x / 2) (*data)[0] = 1;
  if (threadIdx.x == 0) {
    await(*data);    // @shake
    (*data)[1] = 5;  // @shaken
  }
}

__attribute__((noinline)) int peek(volatile int* flag) { return *flag; }

// The same, with the loop in the kernel. The second wave sets the flag only once the loop has begun.
__kernel void polling(int** data) {
  if (threadIdx.x == blockDim.x / 2) {
    while (((volatile int*)*data)[2] == 0) continue;
    (*data)[0] = 1;
  }
  if (threadIdx.x == 0) {
    for ((*data)[2] = 1; peek(*data) == 0;) continue;  // @poll
    (*data)[1] = 5;                                    // @polled
  }
}

__attribute__((noinline)) int triple(int value) {
  return 3 * value;  // @triple
}

__attribute__((noinline)) int halve(int value) {
  return value / 2;  // @halve
}

__kernel void stages(int** data) {
  int sum = triple(threadIdx.x);  // @stage1
  sum += 1;                       // @stage2
  sum = triple(sum);              // @stage3
  sum = halve(sum);               // @stage4
  sum += 1;                       // @stage5
  sum += 2;
  (*data)[1 + ID] = sum;  // @stage7
}
