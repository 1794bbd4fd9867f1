// kernels.c, with 32,768 further types.
#include "kernels.c"

#define ONE(name) \
  struct name {   \
    int first;    \
  };
#define TYPES_8(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7)
#define TYPES_64(n) \
  TYPES_8(n##0) TYPES_8(n##1) TYPES_8(n##2) TYPES_8(n##3) TYPES_8(n##4) TYPES_8(n##5) TYPES_8(n##6) TYPES_8(n##7)
#define TYPES_512(n) \
  TYPES_64(n##0)     \
  TYPES_64(n##1) TYPES_64(n##2) TYPES_64(n##3) TYPES_64(n##4) TYPES_64(n##5) TYPES_64(n##6) TYPES_64(n##7)
#define TYPES_4096(n) \
  TYPES_512(n##0)     \
  TYPES_512(n##1) TYPES_512(n##2) TYPES_512(n##3) TYPES_512(n##4) TYPES_512(n##5) TYPES_512(n##6) TYPES_512(n##7)
#define TYPES_32768(n) \
  TYPES_4096(n##0)     \
  TYPES_4096(n##1) TYPES_4096(n##2) TYPES_4096(n##3) TYPES_4096(n##4) TYPES_4096(n##5) TYPES_4096(n##6) TYPES_4096(n##7)

TYPES_32768(a_type_with_a_long_name_)
