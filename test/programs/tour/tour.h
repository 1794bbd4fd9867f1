#define THREADS 64

// An instruction that needs the value in one of the lane's own registers.
#ifdef __AMDGPU__
#define USE(value) __asm__ volatile("s_nop 0" ::"v"(value))
#define CHANGE(value) __asm__ volatile("s_nop 0" : "+v"(value))
#else
#define USE(value) __asm__ volatile("nop" ::"r"(value))
#define CHANGE(value) __asm__ volatile("nop" : "+r"(value))
#endif

struct tour_params {
  int* out;
  int scale;
};

int in_register(int seed);
