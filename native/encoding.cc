// Frames replies as packets. In JavaScript this is most of the time of a large one.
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
      int special = _mm_movemask_epi8(is('#') | is('$') | is('}') | is('*'));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out), block);
      // A branch, so that the next load need not wait for this block's result.
      if (special == 0) {
        in += 16;
        out += 16;
        continue;
      }
      in += __builtin_ctz(special);
      out += __builtin_ctz(special);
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

// Run-length encoding, in place. A count is a printable character, and neither `#` nor `$`.
uint8_t* ShortenRuns(uint8_t* out, const uint8_t* end) {
  constexpr int kBias = 29, kFewest = 3;
  for (const uint8_t* in = out; in < end;) {
    uint8_t byte = *out++ = *in++;
    int repeats = 0;
    while (in + repeats < end && in[repeats] == byte && repeats + kBias < '~') repeats++;
    if (repeats < kFewest) continue;
    if (repeats + kBias == '#' || repeats + kBias == '$') repeats = '"' - kBias;
    *out++ = '*';
    *out++ = repeats + kBias;
    in += repeats;
  }
  return out;
}

Napi::Value FrameReply(const Napi::CallbackInfo& info) {
  Bytes packet = View(info[0]), data = info[2].IsUndefined() ? Bytes{} : View(info[2]);
  size_t text_size = 0;
  napi_get_value_string_latin1(info.Env(), info[1], nullptr, 0, &text_size);
  if (packet.size < text_size + 2 * data.size + 4) throw Napi::RangeError::New(info.Env(), "no room for the packet");
  packet.data[0] = '$';
  uint8_t* body = packet.data + 1;
  napi_get_value_string_latin1(info.Env(), info[1], reinterpret_cast<char*>(body), text_size + 1, nullptr);
  uint8_t* end = (info[3].As<Napi::Boolean>() ? Hex : Escape)(data.data, data.size, body + text_size);
  if (info[4].As<Napi::Boolean>()) end = ShortenRuns(body, end);
  uint8_t sum = 0;
  for (const uint8_t* byte = body; byte < end; byte++) sum += *byte;
  *end++ = '#';
  return Napi::Number::New(info.Env(), Hex(&sum, 1, end) - packet.data);
}

}  // namespace

void ExportEncoding(Napi::Object exports) { Export<FrameReply>(exports, "frameReply"); }
