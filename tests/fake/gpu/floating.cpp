// Floating-point instructions. Arithmetic always rounds to nearest, and keeps denormals.

#include <limits>
#include <stdexcept>

#include "gpu/execution.h"

namespace fake {
namespace {

float from_half(u32 bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float value =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  return bit(bits, 15) != 0 ? -value : value;
}

u32 to_half(double value) {
  if (std::isnan(value)) return 0x7fff;
  const double size = std::min(std::abs(value), 65536.0);
  const int exponent = std::max(std::ilogb(size), -14);
  // The leading one of a normal number lands in the exponent field, and so does a rounding carry.
  const u32 bits = ((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent));
  return std::signbit(value) ? bits | 0x8000 : bits;
}

u32 to_bfloat(float value) {
  const auto bits = std::bit_cast<u32>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + bit(bits, 16)) >> 16;
}

template <typename T>
void add(Execution& e) {
  e.set([a = e.get<T>(1), b = e.get<T>(2)](u32 lane) { return a[lane] + b[lane]; });
}

template <typename T>
void multiply(Execution& e) {
  e.set([a = e.get<T>(1), b = e.get<T>(2)](u32 lane) { return a[lane] * b[lane]; });
}

template <typename T>
void multiply_add(Execution& e) {
  e.set([a = e.get<T>(1), b = e.get<T>(2), c = e.get<T>(3)](u32 lane) {
    return std::fma(a[lane], b[lane], c[lane]);
  });
}

template <typename T>
void compare(Execution& e) {
  const bool lt = e.has("LT") || e.has("LTU"), le = e.has("LE") || e.has("LEU");
  const bool gt = e.has("GT") || e.has("GTU"), ge = e.has("GE") || e.has("GEU");
  const bool eq = e.has("EQ") || e.has("EQU"), ne = e.has("NE") || e.has("NEU");
  const bool unordered = e.has("LTU") || e.has("LEU") || e.has("GTU") || e.has("GEU") ||
                         e.has("EQU") || e.has("NEU") || e.has("NAN");
  if (e.has("MIN") || e.has("MAX")) throw std::logic_error("comparison");
  e.set_comparison(lanes_where([&, a = e.get<T>(0), b = e.get<T>(1)](u32 lane) {
    if (std::isunordered(a[lane], b[lane])) return unordered;
    if (e.has("NUM")) return true;
    if (a[lane] == b[lane]) return eq || le || ge;
    return ne || (a[lane] < b[lane] ? lt || le : gt || ge);
  }));
}

void select(Execution& e) {
  e.set([a = e.get<float>(1), b = e.get<float>(2), first = e.test(0)](u32 lane) {
    return bit(first, lane) != 0 ? a[lane] : b[lane];
  });
}

void min_max(Execution& e) {
  e.set([a = e.get<float>(1), b = e.get<float>(2), least = e.test(0)](u32 lane) {
    return bit(least, lane) != 0 ? std::fmin(a[lane], b[lane]) : std::fmax(a[lane], b[lane]);
  });
}

void function(Execution& e) {
  if (e.has("RCP64H")) {
    return e.set([high = e.raw(1)](u32 lane) {
      return static_cast<u32>(
          std::bit_cast<u64>(1 / std::bit_cast<double>(u64{high[lane]} << 32)) >> 32);
    });
  }
  e.set([&, a = e.get<float>(1)](u32 lane) {
    if (e.has("RCP")) return 1 / a[lane];
    if (e.has("RSQ")) return 1 / std::sqrt(a[lane]);
    if (e.has("SQRT")) return std::sqrt(a[lane]);
    return e.has("EX2") ? std::exp2(a[lane]) : std::log2(a[lane]);
  });
}

/// Division asks whether it needs its slow path.
void check_range(Execution& e) {
  e.set_predicate(0, lanes_where([a = e.get<float>(0), b = e.get<float>(1)](u32 lane) {
                    return !std::isnormal(b[lane]) ||
                           (a[lane] != 0 && !std::isnormal(a[lane] / b[lane]));
                  }));
}

/// Half `half` of a packed operand. An immediate is written as two operands, the high half first.
float half_of(const Execution& e, size_t index, u32 half, u32 lane) {
  const Operand& from = e.operand(index);
  if (from.kind == Operand::Kind::kImmediate)
    return static_cast<float>(e.operand(index + 1 - half).real);
  if (from.name == "H0_H0" || from.name == "H1_H1") half = from.name[1] - '0';
  float value = from_half(e.raw(index)[lane] >> half * 16);
  if (from.absolute) value = std::abs(value);
  return from.negated ? -value : value;
}

void half_add(Execution& e) {
  const auto sum = [&](u32 half, u32 lane) {
    return half_of(e, 1, half, lane) + half_of(e, 2, half, lane);
  };
  if (e.has("F32")) return e.set([&](u32 lane) { return sum(0, lane); });
  e.set([&](u32 lane) { return to_half(sum(1, lane)) << 16 | to_half(sum(0, lane)); });
}

void half_multiply_add(Execution& e) {
  const size_t third = e.operand(2).kind == Operand::Kind::kImmediate ? 4 : 3;
  const auto result = [&](u32 half, u32 lane) {
    return to_half(double{half_of(e, 1, half, lane)} * half_of(e, 2, half, lane) +
                   half_of(e, third, half, lane));
  };
  e.set([&](u32 lane) { return result(1, lane) << 16 | result(0, lane); });
}

Lanes<double> source(const Execution& e, bool wide) {
  if (wide) return e.get<double>(1);
  Lanes<double> row;
  std::ranges::copy(e.get<float>(1), row.begin());
  return row;
}

void convert(Execution& e) {
  // The destination's type comes first, which the set of modifiers does not record.
  const auto is = [&](const char* types) { return e.in.text.find(types) != std::string::npos; };
  if (is(".F64.F32")) return e.set([a = source(e, false)](u32 lane) { return a[lane]; });
  if (is(".F32.F64"))
    return e.set([a = source(e, true)](u32 lane) { return static_cast<float>(a[lane]); });
  if (is(".F16.F32")) return e.set([a = source(e, false)](u32 lane) { return to_half(a[lane]); });
  if (!is(".BF16.F32")) throw std::logic_error("conversion");
  e.set([a = e.get<float>(1)](u32 lane) { return to_bfloat(a[lane]); });
}

long double integer_value(const Execution& e, u64 bits) {
  if (e.has("U64")) return bits;
  if (e.has("S64")) return static_cast<i64>(bits);
  if (e.has("U32")) return static_cast<u32>(bits);
  if (e.has("U16")) return static_cast<u16>(bits);
  if (e.has("S16")) return static_cast<std::int16_t>(bits);
  if (e.has("U8")) return static_cast<u8>(bits);
  return e.has("S8") ? static_cast<std::int8_t>(bits) : static_cast<i32>(bits);
}

void from_integer(Execution& e) {
  const auto a = e.get<u64>(1);
  if (e.has("F64"))
    return e.set([&](u32 lane) { return static_cast<double>(integer_value(e, a[lane])); });
  e.set([&](u32 lane) {
    const long double exact = integer_value(e, a[lane]);
    const auto nearest = static_cast<float>(exact);
    // Integer division relies on this rounding.
    return e.has("RP") && nearest < exact ? std::nextafter(nearest, INFINITY) : nearest;
  });
}

double whole(const Execution& e, double value) {
  if (e.has("TRUNC")) return std::trunc(value);
  if (e.has("FLOOR")) return std::floor(value);
  return e.has("CEIL") ? std::ceil(value) : std::nearbyint(value);
}

template <typename T>
void saturate(Execution& e) {
  e.set([&, a = source(e, e.has("F64"))](u32 lane) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(a[lane])) return T{};
    return static_cast<T>(std::clamp<long double>(whole(e, a[lane]), Limits::min(), Limits::max()));
  });
}

void to_integer(Execution& e) {
  if (e.has("U64")) return saturate<u64>(e);
  if (e.has("S64")) return saturate<i64>(e);
  return e.has("U32") ? saturate<u32>(e) : saturate<i32>(e);
}

void round(Execution& e) {
  const auto a = source(e, e.has("F64"));
  if (e.has("F64")) return e.set([&](u32 lane) { return whole(e, a[lane]); });
  e.set([&](u32 lane) { return static_cast<float>(whole(e, a[lane])); });
}

}  // namespace

const Handlers& floating_handlers() {
  static const Handlers handlers = {{"FADD", add<float>},
                                    {"FMUL", multiply<float>},
                                    {"FFMA", multiply_add<float>},
                                    {"FSETP", compare<float>},
                                    {"DADD", add<double>},
                                    {"DMUL", multiply<double>},
                                    {"DFMA", multiply_add<double>},
                                    {"DSETP", compare<double>},
                                    {"FSEL", select},
                                    {"FMNMX", min_max},
                                    {"MUFU", function},
                                    {"FCHK", check_range},
                                    {"HADD2", half_add},
                                    {"HFMA2", half_multiply_add},
                                    {"F2F", convert},
                                    {"I2F", from_integer},
                                    {"I2FP", from_integer},
                                    {"F2I", to_integer},
                                    {"FRND", round}};
  return handlers;
}

}  // namespace fake
