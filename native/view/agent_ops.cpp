#include "view/agent_ops.h"

#include <cmath>

namespace cudaext::agent {
namespace {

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

}  // namespace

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

}  // namespace cudaext::agent
