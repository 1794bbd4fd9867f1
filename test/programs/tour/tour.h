#define THREADS 64

struct tour_params {
  int* out;
  int scale;
};

int in_register(int seed);
