// What one lane computes, with RISC-V's results for the cases that C++ leaves open.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

// `operation` is funct3, plus 8 for sub and sra, plus 16 for the M extension. Calls `apply` with the function for it.
template <typename U, typename Apply>
bool WithIntegerOperation(uint32_t operation, Apply apply) {
  using S = std::make_signed_t<U>;
  constexpr U kShiftMask = 8 * sizeof(U) - 1;
  __extension__ using Wide = __int128;
  __extension__ using UnsignedWide = unsigned __int128;
  // clang-format off
  switch (operation) {
    case 0: apply([](U a, U b) -> U { return a + b; }); break;
    case 1: apply([](U a, U b) -> U { return a << (b & kShiftMask); }); break;
    case 2: apply([](U a, U b) -> U { return S(a) < S(b); }); break;
    case 3: apply([](U a, U b) -> U { return a < b; }); break;
    case 4: apply([](U a, U b) -> U { return a ^ b; }); break;
    case 5: apply([](U a, U b) -> U { return a >> (b & kShiftMask); }); break;
    case 6: apply([](U a, U b) -> U { return a | b; }); break;
    case 7: apply([](U a, U b) -> U { return a & b; }); break;
    case 8: apply([](U a, U b) -> U { return a - b; }); break;
    case 13: apply([](U a, U b) -> U { return S(a) >> (b & kShiftMask); }); break;
    case 16: apply([](U a, U b) -> U { return a * b; }); break;
    case 17: apply([](U a, U b) -> U { return Wide{S(a)} * S(b) >> 64; }); break;
    case 18: apply([](U a, U b) -> U { return Wide{S(a)} * Wide{b} >> 64; }); break;
    case 19: apply([](U a, U b) -> U { return UnsignedWide{a} * b >> 64; }); break;
    case 20: apply([](U a, U b) -> U { return b == 0 ? ~U{0} : S(b) == -1 ? -a : U(S(a) / S(b)); }); break;
    case 21: apply([](U a, U b) -> U { return b == 0 ? ~U{0} : a / b; }); break;
    case 22: apply([](U a, U b) -> U { return b == 0 ? a : S(b) == -1 ? 0 : U(S(a) % S(b)); }); break;
    case 23: apply([](U a, U b) -> U { return b == 0 ? a : a % b; }); break;
    default: return false;
  }
  // clang-format on
  return true;
}

// `operation` is funct5 of an AMO instruction.
template <typename U>
std::optional<U> AtomicResult(uint32_t operation, U old, U operand) {
  using S = std::make_signed_t<U>;
  // clang-format off
  switch (operation) {
    case 0: return old + operand;
    case 1: return operand;
    case 4: return old ^ operand;
    case 8: return old | operand;
    case 12: return old & operand;
    case 16: return S(old) < S(operand) ? old : operand;
    case 20: return S(old) > S(operand) ? old : operand;
    case 24: return old < operand ? old : operand;
    case 28: return old > operand ? old : operand;
    default: return std::nullopt;
  }
  // clang-format on
}

inline bool BranchTaken(uint32_t condition, uint64_t a, uint64_t b) {
  bool holds = condition < 2 ? a == b : condition < 6 ? int64_t(a) < int64_t(b) : a < b;
  return holds != (condition & 1);
}

enum Rounding { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

template <typename Integer>
Integer Saturate(double value, uint32_t rounding) {
  using Limits = std::numeric_limits<Integer>;
  value = rounding == kTowardZero    ? std::trunc(value)
          : rounding == kDown        ? std::floor(value)
          : rounding == kUp          ? std::ceil(value)
          : rounding == kNearestAway ? std::round(value)
                                     : std::nearbyint(value);
  if (!(value < double(Limits::max()))) return Limits::max();
  return value > double(Limits::min()) ? Integer(value) : Limits::min();
}

inline uint64_t FloatClass(uint32_t bits) {
  float value = std::bit_cast<float>(bits);
  if (std::isnan(value)) return bits & 0x400000 ? 1 << 9 : 1 << 8;
  int magnitude = std::isinf(value) ? 3 : std::isnormal(value) ? 2 : value != 0;
  return 1 << (std::signbit(value) ? 3 - magnitude : 4 + magnitude);
}

// The device's own instruction for doubles, which device/builtins.c uses.
inline std::optional<uint64_t> DoubleOperation(uint32_t operation, uint64_t first, uint64_t second) {
  double a = std::bit_cast<double>(first), b = std::bit_cast<double>(second);
  auto bits = [](double value) { return std::bit_cast<uint64_t>(value); };
  // clang-format off
  switch (operation) {
    case 0: return bits(a + b);
    case 1: return bits(a - b);
    case 2: return bits(a * b);
    case 3: return bits(a / b);
    case 4: return a < b ? -1 : a != b;
    case 5: return a > b ? 1 : -(a != b);
    case 6: return std::isunordered(a, b);
    case 7: return bits(std::bit_cast<float>(uint32_t(first)));
    case 8: return std::bit_cast<uint32_t>(float(a));
    case 9: return bits(double(int64_t(first)));
    case 10: return bits(double(first));
    case 11: return Saturate<int64_t>(a, kTowardZero);
    case 12: return Saturate<uint64_t>(a, kTowardZero);
    case 13: return bits(std::sqrt(a));
    default: return std::nullopt;
  }
  // clang-format on
}
