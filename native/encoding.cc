// Frames memory and file contents as a packet. In JavaScript this is most of the time of a large read.
#include <emmintrin.h>

#include "host_addon.h"

using namespace addon;

namespace {

uint8_t Digit(uint8_t nibble) { return nibble + (nibble < 10 ? '0' : 'a' - 10); }

uint8_t* Hex(const uint8_t* __restrict in, size_t size, uint8_t* __restrict out) {
  for (size_t i = 0; i < size; i++) {
    out[2 * i] = Digit(in[i] >> 4);
    out[2 * i + 1] = Digit(in[i] & 15);
  }
  return out + 2 * size;
}

uint8_t* Escape(const uint8_t* in, size_t size, uint8_t* out) {
  for (const uint8_t* end = in + size; in < end;) {
    if (end - in >= 16) {
      __m128i block = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in));
      auto is = [block](char c) { return _mm_cmpeq_epi8(block, _mm_set1_epi8(c)); };
      int plain = __builtin_ctz(_mm_movemask_epi8(is('#') | is('$') | is('}') | is('*')) | 1 << 16);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out), block);
      in += plain;
      out += plain;
      if (plain == 16) continue;
    }
    uint8_t byte = *in++;
    if (byte == '#' || byte == '$' || byte == '}' || byte == '*') {
      *out++ = '}';
      byte ^= 0x20;
    }
    *out++ = byte;
  }
  return out;
}

Napi::Value FrameData(const Napi::CallbackInfo& info) {
  std::string prefix = Text(info[0]);
  Bytes data = View(info[1]), packet = View(info[3]);
  if (packet.size < prefix.size() + 2 * data.size + 4)
    throw Napi::RangeError::New(info.Env(), "no room for the packet");
  packet.data[0] = '$';
  uint8_t* body = static_cast<uint8_t*>(mempcpy(packet.data + 1, prefix.data(), prefix.size()));
  uint8_t* end = info[2].ToBoolean() ? Hex(data.data, data.size, body) : Escape(data.data, data.size, body);
  uint8_t sum = 0;
  for (const uint8_t* byte = packet.data + 1; byte < end; byte++) sum += *byte;
  *end++ = '#';
  return Napi::Number::New(info.Env(), Hex(&sum, 1, end) - packet.data);
}

}  // namespace

void ExportEncoding(Napi::Object exports) { Export<FrameData>(exports, "frameData"); }
