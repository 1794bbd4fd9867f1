// Runs on the host and on the device, which must agree.
#define CASES 4096

static unsigned long mix(unsigned long hash, unsigned long value) {
  return (hash ^ value) * 0x100000001b3ul + (hash >> 29);
}

static unsigned long float_bits(float value) {
  unsigned bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

static unsigned long compute(unsigned long seed) {
  unsigned long a = mix(mix(seed, 1), 2), b = mix(a, seed) >> (seed % 60) | 1, hash = 0;
  int i = a, j = b % 0x7fffffff | 1;
  struct {
    signed char c;
    unsigned short s;
    long rest[9];
  } volatile copy, record = {(signed char)a, (unsigned short)b};
  copy = record;
  float x = i / 1024.0f, y = (unsigned)j / 64.0f;
  double d = (double)i / j + (long)b * 1e-3;
  unsigned long values[] = {a + b,
                            a - b,
                            a / b,
                            a % b,
                            (long)a / (long)b,
                            (long)a % (long)b,
                            (unsigned __int128)a * b >> 64,
                            (__int128)(long)a * (long)b >> 64,
                            a << (b & 63),
                            a >> (b & 63),
                            (long)a >> (b & 63),
                            i >> (j & 31),
                            (unsigned)i >> (j & 31),
                            (unsigned)i << (j & 31),
                            i / j,
                            i % j,
                            (unsigned)i / j,
                            (unsigned)i % j,
                            (unsigned)i * j,
                            i < j,
                            a < b,
                            (long)a < (long)b,
                            a & b,
                            a | ~b,
                            copy.c,
                            copy.s,
                            copy.rest[8],
                            float_bits(x + y),
                            float_bits(x - y),
                            float_bits(x * y),
                            float_bits(x / y),
                            float_bits(-x),
                            float_bits(__builtin_fabsf(x)),
                            float_bits(__builtin_sqrtf(y)),
                            float_bits(a),
                            float_bits((long)a),
                            (int)x,
                            (long)x,
                            (unsigned)y,
                            x < y,
                            x <= y,
                            x == y,
                            float_bits(d),
                            (long)d,
                            d < x,
                            d >= y,
                            d != 0};
  for (unsigned n = 0; n < sizeof values / sizeof *values; n++) hash = mix(hash, values[n]);
  for (unsigned n = seed % 7; n > 0; n--) {
    switch ((hash >> 8) % 5) {
      case 0:
        hash += 3;
        break;
      case 1:
        hash *= 5;
        break;
      case 2:
        hash ^= hash >> 7;
        break;
      case 3:
        hash = ~hash;
        break;
      default:
        hash -= n;
    }
  }
  return hash;
}
