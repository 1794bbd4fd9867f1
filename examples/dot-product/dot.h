#define BLOCK_SIZE 64

struct dot_params {
  const int* a;
  const int* b;
  int* result;
  int count;
};
