#include "view/agent.h"

#include <cmath>

namespace cudaext {
namespace {

enum Op : u8 {
  kAdd = 0x02,
  kSub,
  kMul,
  kDivSigned,
  kDivUnsigned,
  kRemSigned,
  kRemUnsigned,
  kLsh,
  kRshSigned,
  kRshUnsigned,
  kLogNot = 0x0e,
  kBitAnd,
  kBitOr,
  kBitXor,
  kBitNot,
  kEqual,
  kLessSigned,
  kLessUnsigned,
  kExt,
  kRef8,
  kRef16,
  kRef32,
  kRef64,
  kIfGoto = 0x20,
  kGoto,
  kConst8,
  kConst16,
  kConst32,
  kConst64,
  kReg,
  kEnd,
  kDup,
  kPop,
  kZeroExt,
  kSwap,
  kPick = 0x32,
  kRot,
  kFromInteger = 0x80,
  kFromFloat,
  kFromHalf,
  kFromBfloat,
  kRoundToFloat,
  kIsNan,
  kIsInf,
  kTruncate,
  kFloatAdd,
  kFloatSub,
  kFloatMul,
  kFloatDiv,
  kFloatLess,
  kFloatEqual,
};

constexpr int kMaxSteps = 10'000;

u64 word(double value) { return std::bit_cast<u64>(value); }
double real(u64 value) { return std::bit_cast<double>(value); }

double from_half(u64 bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

u64 divide(u8 op, u64 a, u64 b) {
  if (b == 0) throw Unavailable("division by zero");
  if (op == kDivUnsigned) return a / b;
  if (op == kRemUnsigned) return a % b;
  if (b == ~u64{0}) return op == kDivSigned ? -a : 0;
  const auto x = static_cast<i64>(a);
  const auto y = static_cast<i64>(b);
  return op == kDivSigned ? x / y : x % y;
}

u64 binary(u8 op, u64 a, u64 b) {
  switch (op) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDivSigned:
    case kDivUnsigned:
    case kRemSigned:
    case kRemUnsigned:
      return divide(op, a, b);
    case kLsh:
      return b < 64 ? a << b : 0;
    case kRshSigned:
      return static_cast<i64>(a) >> std::min<u64>(b, 63);
    case kRshUnsigned:
      return b < 64 ? a >> b : 0;
    case kBitAnd:
      return a & b;
    case kBitOr:
      return a | b;
    case kBitXor:
      return a ^ b;
    case kEqual:
      return a == b ? 1 : 0;
    case kLessSigned:
      return static_cast<i64>(a) < static_cast<i64>(b) ? 1 : 0;
    case kLessUnsigned:
      return a < b ? 1 : 0;
    case kFloatAdd:
      return word(real(a) + real(b));
    case kFloatSub:
      return word(real(a) - real(b));
    case kFloatMul:
      return word(real(a) * real(b));
    case kFloatDiv:
      return word(real(a) / real(b));
    case kFloatLess:
      return real(a) < real(b) ? 1 : 0;
    case kFloatEqual:
      return real(a) == real(b) ? 1 : 0;
    default:
      throw FormatError("unknown bytecode");
  }
}

std::optional<u64> unary(u8 op, u64 a) {
  switch (op) {
    case kLogNot:
      return a == 0 ? 1 : 0;
    case kBitNot:
      return ~a;
    case kFromInteger:
      return word(static_cast<double>(static_cast<i64>(a)));
    case kFromFloat:
      return word(std::bit_cast<float>(static_cast<u32>(a)));
    case kFromHalf:
      return word(from_half(a));
    case kFromBfloat:
      return word(std::bit_cast<float>(static_cast<u32>(a << 16)));
    case kRoundToFloat:
      return word(static_cast<float>(real(a)));
    case kIsNan:
      return std::isnan(real(a)) ? 1 : 0;
    case kIsInf:
      return std::isinf(real(a)) ? 1 : 0;
    case kTruncate:
      if (!(std::fabs(real(a)) < 0x1p63)) throw Unavailable("out of range");
      return static_cast<i64>(real(a));
    default:
      return {};
  }
}

class Interpreter {
 public:
  Interpreter(ByteSpan code, Machine& machine) : code_(code, "bytecode"), machine_(machine) {}

  std::optional<u64> run() {
    for (int steps = 0; steps < kMaxSteps; ++steps) {
      const auto op = code_.get<u8>();
      if (op == kEnd) return pop();
      execute(op);
    }
    return {};
  }

 private:
  u64 immediate(u64 size) {
    u64 value = 0;
    for (const u8 byte : code_.take(size)) value = value << 8 | byte;
    return value;
  }
  u64& top(u64 below = 0) {
    if (below >= stack_.size()) code_.fail("underflows its stack");
    return stack_[stack_.size() - 1 - below];
  }
  u64 pop() {
    const u64 value = top();
    stack_.pop_back();
    return value;
  }
  void push(u64 value) { stack_.push_back(value); }

  void execute(u8 op) {
    switch (op) {
      case kConst8:
      case kConst16:
      case kConst32:
      case kConst64:
        return push(immediate(1 << (op - kConst8)));
      case kRef8:
      case kRef16:
      case kRef32:
      case kRef64: {
        u64 value = 0;
        machine_.read(pop(), bytes_of(value).first(1 << (op - kRef8)));
        return push(value);
      }
      case kReg: {
        const std::optional<u64> value = machine_.register_value(immediate(2));
        if (!value) throw Unavailable("unavailable register");
        return push(*value);
      }
      case kExt:
      case kZeroExt: {
        const u64 bits = immediate(1);
        if (bits == 0 || bits >= 64) return;
        return push(op == kExt ? sign_extend(pop(), bits) : pop() & ((u64{1} << bits) - 1));
      }
      case kGoto:
      case kIfGoto: {
        const u64 target = immediate(2);
        if (op == kGoto || pop() != 0) code_.seek(target);
        return;
      }
      case kDup:
        return push(top());
      case kPick:
        return push(top(immediate(1)));
      case kPop:
        pop();
        return;
      case kRot:
        std::swap(top(), top(1));
        return std::swap(top(1), top(2));
      case kSwap:
        return std::swap(top(), top(1));
      default: {
        const u64 last = pop();
        const std::optional<u64> result = unary(op, last);
        push(result ? *result : binary(op, pop(), last));
      }
    }
  }

  Reader code_;
  Machine& machine_;
  std::vector<u64> stack_;
};

}  // namespace

std::optional<u64> evaluate(ByteSpan code, Machine& machine) try {
  return Interpreter(code, machine).run();
} catch (const Unavailable&) {
  return {};
} catch (const AccessFailed&) {
  return {};
} catch (const FormatError&) {
  return {};
}

}  // namespace cudaext
