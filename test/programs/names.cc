// What C++ adds to the meaning of a name.
#include <mockaccel_device.h>

struct __half {
  unsigned short bits;
};
struct __hip_bfloat16 {
  unsigned short bits;
};
enum class Mode { slow, fast };

int scale = 1, twin = 1;
namespace outer {
int scale = 2, twin = 2;
}

struct Base {
  int inherited = 30;
};

struct Shape : Base {
  static constexpr int limit = 1000;
  int scale;
  __half narrow{0x3e00};
  __hip_bfloat16 coarse{0xc000};
  Mode mode = Mode::fast;

  __attribute__((always_inline)) int area(const int& alias) {
    return scale + alias + limit;  // @method
  }
};

__kernel void names(int** data) {
  int seven = 7, alias = -1;
  Shape shape;
  shape.scale = 100 + threadIdx.x;
  **data = shape.area(seven) + alias + scale + twin + outer::scale + outer::twin;
}

__kernel void small_tile(int** data) {
  __shared__ int tile[4];
  tile[threadIdx.x] = 100 + threadIdx.x;
  **data = tile[0];  // @tile
}

namespace other {
int N = 999, secret = 5;
}
namespace outer {
inline namespace v1 {
int version = 6;
}
enum class Kind { lane = 77 };

template <int M>
struct Tiles {
  template <int N>
  __attribute__((noinline)) int abs(int id) {  // @opening
    int clusterIdx = id + 100, warpSize = 8;
    __fp16* none = nullptr;
    Kind kind = Kind::lane;
    return N + M + other::N + other::secret + version + clusterIdx + warpSize + !none + (int)kind;  // @templates
  }
};
}  // namespace outer

__kernel void templates(int** data) { **data = outer::Tiles<20>().abs<4>(threadIdx.x); }
