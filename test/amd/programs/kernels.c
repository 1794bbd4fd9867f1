#include <mockaccel_device.h>

__kernel void place(void* unused) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 6 + threadIdx.y;
  __syncthreads();  // @placed
}

__kernel void wild(int** data) { *(int*)(threadIdx.x == 9 ? 1ul << 60 : (unsigned long)*data) = 1; }

// The simulator has no such instruction.
__kernel void unknown(int** data) { __asm__ volatile("s_sleep 1"); }

__attribute__((noinline)) void poke(int* place, int value) {
  *place = value;  // @poke
}

__kernel void crash(int** data) {
  __shared__ int tile[64];
  int id = blockIdx.x * 64 + threadIdx.x;
  int* mine = (int*)&tile[threadIdx.x];
  *mine = 1000 + id;
  (*data)[1 + id] = 3 * id;
  poke(id == 70 ? (int*)0x40 : *data, 2 * id);  // @crash
}

__kernel void invert(float** data) {
  float zero = 0;
  (*data)[1] = __builtin_amdgcn_rcpf(zero);
  (*data)[2] = __builtin_amdgcn_rcpf(zero);  // @trapped
}

__kernel void peek(int** data) {
  int* place = threadIdx.x == 9 ? 0 : *data;
  (*data)[1] = *place;  // @peek
}

// The access is the last instruction of its line.
__kernel void late(int** data) {
  int* place = threadIdx.x == 9 ? (int*)0x40 : *data;
  __asm__ volatile("flat_store_dword %0, %1" : : "v"(place), "v"(1));  // @late
  __asm__ volatile("s_nop 0\ns_nop 0");
  __asm__ volatile("s_waitcnt vmcnt(0)");
}

// The second store is skipped, though its pointer is the worse one.
__kernel void skipping(int** data) {
  int* place = threadIdx.x == 9 ? (int*)0x40 : *data;
  __asm__ volatile("flat_store_dword %0, %2\n s_branch 1f\n flat_store_dword %1, %2\n1: s_waitcnt vmcnt(0)"
                   :
                   : "v"(place), "v"((int*)0x80), "v"(1));
}

// Optimized, `sum` takes the register of `index`.
__kernel void reusing(int** data) {
  int index;
  __asm__ volatile("v_mov_b32 %0, 3" : "=v"(index));
  int* place = (int*)0x40;
  __asm__ volatile("flat_store_dword %0, %1" : : "v"(place), "v"(index));  // @reusing
  int sum;
  __asm__ volatile("v_mov_b32 %0, 777" : "=v"(sum) : "0"(index));
  __asm__ volatile("s_waitcnt vmcnt(0)" : : "v"(sum), "v"(place));
}

union Filled {
  double halves[2];
  int words[4];
};

union Padded {
  double first;
  int words[3];
};

__attribute__((noinline)) union Filled filled(void) { return (union Filled){.words = {1, 2, 3, 4}}; }
__attribute__((noinline)) union Padded padded(void) { return (union Padded){.words = {5, 6, 7}}; }
__kernel void unions(int** data) { (*data)[1] = filled().words[3] + padded().words[2]; }
