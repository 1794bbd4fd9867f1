#include "executor.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "arithmetic.h"

namespace {

enum Opcode {
  kLoad = 0x03,
  kLoadFloat = 0x07,
  kCustom = 0x0b,
  kFence = 0x0f,
  kImmediate = 0x13,
  kAuipc = 0x17,
  kImmediate32 = 0x1b,
  kStore = 0x23,
  kStoreFloat = 0x27,
  kAtomic = 0x2f,
  kRegister = 0x33,
  kLui = 0x37,
  kRegister32 = 0x3b,
  kFmadd = 0x43,
  kFmsub = 0x47,
  kFnmsub = 0x4b,
  kFnmadd = 0x4f,
  kFloat = 0x53,
  kBranch = 0x63,
  kJalr = 0x67,
  kJal = 0x6f,
  kSystem = 0x73,
};

constexpr uint32_t kLinkRegister = 1, kStackPointer = 2;
constexpr uint32_t kFirstCoordinateRegister = 0xcc0, kLastFloatControlRegister = 3;
constexpr uint32_t kCanonicalNan = 0x7fc00000, kSignBit = 1u << 31;
constexpr size_t kMaxCallDepth = 4000;

template <typename U>
uint64_t SignExtend(U value) {
  return int64_t{std::make_signed_t<U>(value)};
}

}  // namespace

Executor::Executor(const Arena& arena, const std::vector<madbg_watch>& watches, Wave& wave)
    : arena_(arena), watches_(watches), wave_(wave), launch_(*wave.block->launch), module_(*launch_.module) {}

template <typename Compute>
void Executor::SetX(Compute compute) {
  uint64_t discarded[kLanes];
  uint64_t* destination = Field(7, 5) ? wave_.registers.x[Field(7, 5)] : discarded;
  ForLanes(wave_.active, [&](int lane) { destination[lane] = compute(lane); });
}

template <typename Compute>
void Executor::SetFloatBits(Compute compute) {
  ForLanes(wave_.active, [&](int lane) { wave_.registers.f[Field(7, 5)][lane] = compute(lane); });
}

template <typename Compute>
void Executor::SetF(Compute compute) {
  SetFloatBits([&](int lane) {
    float value = compute(lane);
    return std::isnan(value) ? kCanonicalNan : std::bit_cast<uint32_t>(value);
  });
}

template <typename Compute>
void Executor::Jump(Compute destination) {
  ForLanes(wave_.active, [&](int lane) {
    uint64_t pc = wave_.registers.pc[lane] = destination(lane);
    if (pc == kExitAddress) return;
    if (!module_.code.Has(pc)) Raise(MA_BAD_ADDRESS, lane, pc);
    if (pc % 4) Raise(MA_MISALIGNED, lane, pc);
  });
}

template <typename T>
T Executor::At(int lane) const {
  T value;
  memcpy(&value, places_[lane], sizeof value);
  return value;
}

void Executor::Raise(int code, int lane, uint64_t address) const { throw Fault{code, lane, address}; }

void Executor::Illegal() const { Raise(MA_ILLEGAL_INSTRUCTION, std::countr_zero(wave_.active), wave_.pc); }

uint8_t* Executor::Translate(int lane, uint64_t address, uint64_t size, bool is_write) {
  if (address & (size - 1)) Raise(MA_MISALIGNED, lane, address);
  if (uint64_t offset = address - MADBG_LOCAL_APERTURE; offset < MADBG_LOCAL_SIZE) {
    CheckWatches(lane, MADBG_LOCAL, offset, size, is_write);
    return wave_.local.At(lane, offset);
  }
  auto within = [&](std::vector<uint8_t>& space, uint64_t offset) {
    if (offset + size > space.size()) Raise(MA_BAD_ADDRESS, lane, address);
    return space.data() + offset;
  };
  if (module_.shared.Has(address)) {
    CheckWatches(lane, MADBG_SHARED, address - module_.shared.start, size, is_write);
    return within(wave_.block->shared, address - module_.shared.start);
  }
  if (uint64_t offset = address - MADBG_PARAM_APERTURE; offset < MA_MAX_PARAMS && !is_write) {
    return within(wave_.block->launch->params, offset);
  }
  if (!recent_ || !recent_->Covers(address, size)) recent_ = arena_.Find(address);
  if (!recent_ || !recent_->Covers(address, size)) Raise(MA_BAD_ADDRESS, lane, address);
  if (const Module* owner = recent_->module;
      owner && is_write && (owner->code.Has(address) || owner->constant.Has(address))) {
    Raise(MA_BAD_ADDRESS, lane, address);
  }
  CheckWatches(lane, MADBG_GLOBAL, address, size, is_write);
  return arena_.Bytes(address);
}

void Executor::CheckWatches(int lane, uint32_t space, uint64_t address, uint64_t size, bool is_write) {
  for (const madbg_watch& watch : watches_) {
    if (watch.space != space || (space == MADBG_SHARED && watch.wave != wave_.FirstOfBlock())) continue;
    if (space == MADBG_LOCAL && (watch.wave != wave_.id || watch.lane != uint32_t(lane))) continue;
    bool overlaps = address < watch.address + watch.size && watch.address < address + size;
    if (!overlaps || !(is_write ? watch.on_write : watch.on_read)) continue;
    auto hit = std::ranges::find(watch_hits_, &watch, &WatchHit::watch);
    if (hit == watch_hits_.end()) hit = watch_hits_.insert(hit, {&watch, std::max(address, watch.address), 0});
    hit->lanes |= 1u << lane;
  }
}

void Executor::Locate(int64_t offset, uint64_t size, bool is_write) {
  ForLanes(wave_.active, [&](int lane) { places_[lane] = Translate(lane, X1(lane) + offset, size, is_write); });
}

const std::vector<WatchHit>& Executor::Step() {
  if (!module_.code.Has(wave_.pc)) Raise(MA_BAD_ADDRESS, std::countr_zero(wave_.active), wave_.pc);
  memcpy(&instruction_, arena_.Bytes(wave_.pc), sizeof instruction_);
  watch_hits_.clear();
  if (!Execute()) {
    wave_.pc += 4;
    if (wave_.active == (wave_.live & ~wave_.at_barrier)) return watch_hits_;
    ForLanes(wave_.active, [&](int lane) { wave_.registers.pc[lane] = wave_.pc; });
  }
  ForLanes(wave_.active, [&](int lane) {
    if (wave_.registers.pc[lane] == kExitAddress) wave_.live &= ~(1u << lane);
  });
  wave_.Reconverge();
  if (!wave_.active) wave_.CheckBarrier();
  return watch_hits_;
}

bool Executor::Execute() {
  int64_t upper = int32_t(instruction_ & ~0xfffu);
  switch (Field(0, 7)) {
    case kLui:
    case kAuipc:
      SetX([&](int) { return upper + (Field(0, 7) == kAuipc ? wave_.pc : 0); });
      break;
    case kImmediate:
    case kRegister:
      Integer<uint64_t>(Field(0, 7) == kImmediate);
      break;
    case kImmediate32:
    case kRegister32:
      Integer<uint32_t>(Field(0, 7) == kImmediate32);
      break;
    case kLoad:
      Load();
      break;
    case kLoadFloat:
      if (Funct3() != 2) Illegal();
      Locate(Immediate(), 4, false);
      SetFloatBits([&](int lane) { return At<uint32_t>(lane); });
      break;
    case kStore:
    case kStoreFloat:
      Store(Field(0, 7) == kStoreFloat);
      break;
    case kAtomic:
      if (Funct3() != 2 && Funct3() != 3) Illegal();
      Funct3() == 2 ? Atomic<uint32_t>() : Atomic<uint64_t>();
      break;
    case kFence:
      std::atomic_thread_fence(std::memory_order_seq_cst);
      break;
    case kFmadd:
    case kFmsub:
    case kFnmsub:
    case kFnmadd:
      FusedMultiplyAdd();
      break;
    case kFloat:
      Float();
      break;
    case kSystem:
      ReadControlRegister();
      break;
    case kCustom:
      return Custom();
    case kBranch: {
      if (Funct3() == 2 || Funct3() == 3) Illegal();
      int64_t offset = (Immediate() >> 11 << 12) | Field(7, 1) << 11 | Field(25, 6) << 5 | Field(8, 4) << 1;
      Jump([&](int lane) { return wave_.pc + (BranchTaken(Funct3(), X1(lane), X2(lane)) ? offset : 4); });
      return true;
    }
    case kJal:
    case kJalr:
      Call(Field(0, 7) == kJalr);
      return true;
    default:
      Illegal();
  }
  return false;
}

template <typename U>
void Executor::Integer(bool has_immediate) {
  bool is_shift = (Funct3() & 3) == 1;
  uint32_t modifier = !has_immediate ? Funct7() : is_shift ? Funct7() & ~1u : 0;
  if (modifier != 0 && modifier != 1 && modifier != 0x20) Illegal();
  uint32_t operation = Funct3() + (modifier == 0x20 ? 8 : modifier * 16);
  bool is_known = WithIntegerOperation<U>(operation, [&](auto function) {
    SetX([&](int lane) { return SignExtend(function(U(X1(lane)), U(has_immediate ? Immediate() : X2(lane)))); });
  });
  if (!is_known) Illegal();
}

void Executor::Load() {
  if (Funct3() == 7) Illegal();
  Locate(Immediate(), 1 << (Funct3() & 3), false);
  auto load = [&]<typename T>(T) { SetX([&](int lane) { return uint64_t(At<T>(lane)); }); };
  // clang-format off
  switch (Funct3()) {
    case 0: return load(int8_t{});
    case 1: return load(int16_t{});
    case 2: return load(int32_t{});
    case 3: return load(uint64_t{});
    case 4: return load(uint8_t{});
    case 5: return load(uint16_t{});
    default: return load(uint32_t{});
  }
  // clang-format on
}

void Executor::Store(bool is_float) {
  if (is_float ? Funct3() != 2 : Funct3() > 3) Illegal();
  Locate(StoreImmediate(), 1 << Funct3(), true);
  auto store = [&]<typename T>(T) {
    ForLanes(wave_.active, [&](int lane) {
      T value = T(is_float ? FloatBits(20, lane) : X2(lane));
      memcpy(places_[lane], &value, sizeof value);
    });
  };
  Funct3() == 0 ? store(uint8_t{}) : Funct3() == 1 ? store(uint16_t{}) : Funct3() == 2 ? store(0u) : store(uint64_t{});
}

// Global memory is the host's too, so these are atomic on the real processor. A reservation is the value that was read.
template <typename U>
void Executor::Atomic() {
  enum { kLoadReserved = 2, kStoreConditional = 3 };
  uint32_t operation = Field(27, 5);
  if (operation != kLoadReserved && operation != kStoreConditional && !AtomicResult<U>(operation, 0, 0)) Illegal();
  Locate(0, sizeof(U), operation != kLoadReserved);
  SetX([&](int lane) -> uint64_t {
    std::atomic_ref<U> memory(*reinterpret_cast<U*>(places_[lane]));
    U old = memory.load(), operand = U(X2(lane));
    if (operation == kLoadReserved) {
      wave_.reserved_value[lane] = old;
    } else if (operation == kStoreConditional) {
      bool is_unchanged = std::exchange(wave_.reserved_value[lane], std::nullopt) == old;
      return !(is_unchanged && memory.compare_exchange_strong(old, operand));
    } else {
      while (!memory.compare_exchange_weak(old, *AtomicResult(operation, old, operand))) continue;
    }
    return SignExtend(old);
  });
}

void Executor::FusedMultiplyAdd() {
  if (Field(25, 2) != 0) Illegal();
  bool negates_addend = Field(2, 1), negates_product = Field(3, 1);
  SetF([&](int lane) {
    float addend = std::bit_cast<float>(FloatBits(27, lane));
    return std::fma(negates_product ? -F1(lane) : F1(lane), F2(lane), negates_addend ? -addend : addend);
  });
}

// Arithmetic always rounds to nearest, and sets no flags.
void Executor::Float() {
  uint32_t variant = Funct3();
  switch (Funct7()) {
    case 0x00:
      return SetF([&](int lane) { return F1(lane) + F2(lane); });
    case 0x04:
      return SetF([&](int lane) { return F1(lane) - F2(lane); });
    case 0x08:
      return SetF([&](int lane) { return F1(lane) * F2(lane); });
    case 0x0c:
      return SetF([&](int lane) { return F1(lane) / F2(lane); });
    case 0x2c:
      return SetF([&](int lane) { return std::sqrt(F1(lane)); });
    case 0x10:
      return SetFloatBits([&](int lane) {
        uint32_t a = FloatBits(15, lane), b = FloatBits(20, lane);
        return (a & ~kSignBit) | ((variant == 0 ? b : variant == 1 ? ~b : a ^ b) & kSignBit);
      });
    case 0x14:
      return SetF([&](int lane) { return variant ? std::fmax(F1(lane), F2(lane)) : std::fmin(F1(lane), F2(lane)); });
    case 0x50:
      return SetX([&](int lane) {
        return variant == 0 ? F1(lane) <= F2(lane) : variant == 1 ? F1(lane) < F2(lane) : F1(lane) == F2(lane);
      });
    case 0x60:
    case 0x68:
      return Convert(Funct7() == 0x68);
    case 0x70:
      return SetX(
          [&](int lane) { return variant ? FloatClass(FloatBits(15, lane)) : SignExtend(FloatBits(15, lane)); });
    case 0x78:
      return SetFloatBits([&](int lane) { return uint32_t(X1(lane)); });
    default:
      Illegal();
  }
}

void Executor::Convert(bool to_float) {
  auto convert = [&]<typename T>(T) {
    if (to_float) return SetF([&](int lane) { return float(T(X1(lane))); });
    SetX([&](int lane) { return SignExtend(Saturate<T>(F1(lane), Funct3())); });
  };
  uint32_t type = Field(20, 5);
  if (type > 3) Illegal();
  type == 0 ? convert(0) : type == 1 ? convert(0u) : type == 2 ? convert(int64_t{}) : convert(uint64_t{});
}

// threadIdx, blockIdx, blockDim and gridDim, three registers each.
void Executor::ReadControlRegister() {
  uint32_t number = Field(20, 12), index = number - kFirstCoordinateRegister;
  if (Funct3() != 0 && number >= 1 && number <= kLastFloatControlRegister) return SetX([](int) { return 0; });
  if (Funct3() != 2 || Field(15, 5) != 0 || index >= 12) Illegal();
  const Dim3& uniform = index < 6 ? wave_.block->index : index < 9 ? launch_.block : launch_.grid;
  SetX([&](int lane) {
    return SignExtend(index < 3 ? Unflatten(wave_.first_thread + lane, launch_.block)[index] : uniform[index % 3]);
  });
}

// The device keeps each lane's calls, as real ones do for their debuggers.
void Executor::Call(bool is_indirect) {
  bool is_call = Field(7, 5) == kLinkRegister;
  bool is_return = is_indirect && Field(7, 5) == 0 && Field(15, 5) == kLinkRegister;
  const uint64_t* stack_pointers = wave_.registers.x[kStackPointer];
  int64_t offset = (Immediate() >> 11 << 20) | Field(12, 8) << 12 | Field(20, 1) << 11 | Field(21, 10) << 1;
  Jump([&](int lane) {
    if (is_call && wave_.calls[lane].size() == kMaxCallDepth) Raise(MA_BAD_ADDRESS, lane, stack_pointers[lane]);
    return is_indirect ? (X1(lane) + Immediate()) & ~uint64_t{1} : wave_.pc + offset;
  });
  ForLanes(wave_.active, [&](int lane) {
    if (is_call) wave_.calls[lane].push_back({wave_.pc + 4, stack_pointers[lane]});
    if (is_return && !wave_.calls[lane].empty()) wave_.calls[lane].pop_back();
  });
  SetX([&](int) { return wave_.pc + 4; });
}

bool Executor::Custom() {
  enum { kBarrier, kAssertionFailed, kDouble };
  int first = std::countr_zero(wave_.active);
  if (Funct3() == kAssertionFailed) Raise(MA_ASSERT_FAILED, first, X1(first));
  if (Funct3() == kBarrier) {
    Jump([&](int) { return wave_.pc; });
    wave_.at_barrier |= wave_.active;
    return true;
  }
  if (Funct3() != kDouble || !DoubleOperation(Funct7(), 0, 0)) Illegal();
  SetX([&](int lane) { return *DoubleOperation(Funct7(), X1(lane), X2(lane)); });
  return false;
}
