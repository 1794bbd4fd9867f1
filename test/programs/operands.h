// Variables of every kind, with other values in each lane. A test includes this, and defines RESULTS.
#include <mockaccel_device.h>

typedef unsigned short word;
enum color { RED = -2, GREEN, BLUE = 70000 };

struct item {
  short count;
  int low : 5;
  unsigned high : 11;
  union {
    float weight;
    unsigned bits;
  };
  double pair[2];
  struct item* self;
};

// The device has no 16-bit floats, so the compiler calls these.
static unsigned short narrow(double value, int fraction_bits) {
  unsigned long bits;
  __builtin_memcpy(&bits, &value, 8);
  int top = (1 << (15 - fraction_bits)) - 1, exponent = (bits >> 52 & 2047) - 1023 + top / 2;
  unsigned long sign = bits >> 63 << 15, fraction = bits << 12 >> 12 | 1ul << 52, infinity = top << fraction_bits;
  if (value != value) return infinity | 1;
  int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 54) return sign;
  fraction += (1ul << (dropped - 1)) - 1 + (fraction >> dropped & 1);
  unsigned long result = (fraction >> dropped) + (exponent < 1 ? 0 : (exponent - 1ul) << fraction_bits);
  return sign | (result < infinity ? result : infinity);
}

#define PUN(to, from, value) \
  ((union {                  \
    from given;              \
    to taken;                \
  }){value})                 \
      .taken

_Float16 __truncdfhf2(double value) { return PUN(_Float16, word, narrow(value, 10)); }
_Float16 __truncsfhf2(float value) { return __truncdfhf2(value); }
__bf16 __truncdfbf2(double value) { return PUN(__bf16, word, narrow(value, 7)); }
__bf16 __truncsfbf2(float value) { return __truncdfbf2(value); }

float __extendhfsf2(_Float16 value) {
  unsigned bits = PUN(word, _Float16, value), rest = (bits & 0x7fff) << 13;
  float size = rest >> 23 == 31 ? PUN(float, unsigned, rest | 0x7f800000) : PUN(float, unsigned, rest) * 0x1p112f;
  return bits >> 15 ? -size : size;
}

// Small numbers, any bits, and the ends of the range.
static unsigned long draw(unsigned long* state) {
  *state = *state * 6364136223846793005ul + 1442695040888963407ul;
  unsigned long bits = *state ^ *state >> 29;
  return *state >> 62 == 0 ? bits : *state >> 60 == 4 ? (1ul << bits % 64) - (bits >> 9 & 1) : bits % 41 - 12;
}

static double draw_real(unsigned long* state) {
  long bits = draw(state);
  return bits == 7 ? __builtin_nan("") : bits == 8 ? -__builtin_inf() : bits / 3.0;
}

unsigned long values[COUNT][32];
char kinds[COUNT];
__constant__ int table[2][4] = {{1, -2, 3, -4}, {50, 60, 70, 80}};

#define RESULT(n, e)                                                                          \
  kinds[n] = __builtin_classify_type(+(e)) == 8 ? 'f' : (__typeof__(+(e)))-1 < 0 ? 's' : 'u'; \
  values[n][threadIdx.x] = __builtin_choose_expr(__builtin_classify_type(+(e)) == 8, PUN(unsigned long, double, e), e);
#define isnan(x) ((x) != (x))
#define isinf(x) ((double)(x) == __builtin_inf() || (double)(x) == -__builtin_inf())
#define fabs(x) PUN(double, unsigned long, PUN(unsigned long, double, x) << 1 >> 1)

__kernel void calculate(int** data) {
  __shared__ float tile[32];
  unsigned long state = SEED + threadIdx.x * 7919;
  char c = draw(&state);
  signed char sc = draw(&state);
  short s = draw(&state);
  word w = draw(&state);
  int i = draw(&state);
  unsigned u = draw(&state);
  long l = draw(&state);
  unsigned long ul = draw(&state);
  _Bool b = draw(&state) & 1;
  enum color color = b ? RED : BLUE;
  float f = draw_real(&state);
  double d = draw_real(&state);
  _Float16 h = draw_real(&state);
  __bf16 bf = draw_real(&state);
  struct item item = {s, i, u, {f / 7}, {d * 3, 0.1}, &item};
  struct item* p = &item;
  float* row = tile;
  tile[threadIdx.x] = draw_real(&state);
  RESULTS
  **data = 1;  // @calculated
}
