// Integer and logic instructions.

#include "gpu/execution.h"

namespace fake {
namespace {

/// The carries that an .X instruction takes in from its trailing predicates.
Lanes<u32> carries(const Execution& e) {
  Lanes<u32> row{};
  for (size_t index = e.in.leading; index < e.in.predicates.size(); ++index) {
    for (const u32 lane : Bits{e.test(index)}) ++row[lane];
  }
  return row;
}

/// Negation is inversion plus one, so negating zero carries.
u64 addend(const Operand& operand, u32 value) {
  return operand.negated && value == 0 ? u64{1} << 32 : value;
}

template <typename Sum>
void set_sum(Execution& e, Sum compute) {
  const auto carry = carries(e);
  Lanes<u64> sum;
  for (u32 lane = 0; lane < kLanes; ++lane) sum[lane] = compute(lane) + carry[lane];
  e.set([&](u32 lane) { return static_cast<u32>(sum[lane]); });
  for (u32 index = 0; index < e.in.leading; ++index) {
    e.set_predicate(index, lanes_where([&](u32 lane) { return sum[lane] >> 32 > index; }));
  }
}

void add3(Execution& e) {
  const auto a = e.get(1), b = e.get(2), c = e.get(3);
  if (e.in.predicates.empty()) return e.set([&](u32 lane) { return a[lane] + b[lane] + c[lane]; });
  set_sum(e, [&](u32 lane) {
    return addend(e.operand(1), a[lane]) + addend(e.operand(2), b[lane]) +
           addend(e.operand(3), c[lane]);
  });
}

void add(Execution& e) {
  e.set([a = e.get(1), b = e.get(2)](u32 lane) { return a[lane] + b[lane]; });
}

i64 widen(const Execution& e, u32 value) {
  return e.has("U32") ? i64{value} : static_cast<i32>(value);
}

void multiply_add(Execution& e) {
  const auto a = e.get(1), b = e.get(2), carry = carries(e);
  if (!e.has("WIDE") && !e.has("HI")) {
    return e.set([&, c = e.get(3)](u32 lane) { return a[lane] * b[lane] + c[lane] + carry[lane]; });
  }
  const auto c = e.get<u64>(3);
  Lanes<u64> sum;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    sum[lane] = static_cast<u64>(widen(e, a[lane])) * widen(e, b[lane]) + c[lane] + carry[lane];
  }
  if (e.in.leading != 0)
    e.set_predicate(0, lanes_where([&](u32 lane) { return sum[lane] < c[lane]; }));
  if (e.has("WIDE")) return e.set([&](u32 lane) { return sum[lane]; });
  e.set([&](u32 lane) { return static_cast<u32>(sum[lane] >> 32); });
}

void shift_add(Execution& e) {
  const auto low = e.get(1), base = e.get(2), high = e.get(3);
  const u64 shift = e.in.operands.back().value;
  set_sum(e, [&](u32 lane) {
    const u64 value = e.has("SX32") ? widen(e, low[lane]) : u64{high[lane]} << 32 | low[lane];
    return addend(e.operand(2), base[lane]) +
           static_cast<u32>(value << shift >> (e.has("HI") ? 32 : 0));
  });
}

void funnel_shift(Execution& e) {
  const auto low = e.get(1), count = e.get(2), high = e.get(3);
  const u32 bits = e.has("U64") || e.has("S64") ? 64 : 32;
  const bool is_signed = e.has("S32") || e.has("S64");
  e.set([&](u32 lane) {
    const u32 shift = e.has("W") ? count[lane] % bits : std::min(count[lane], bits);
    u64 value = u64{high[lane]} << 32 | low[lane];
    if (is_signed && e.has("R")) {
      value = static_cast<i64>(value) >> std::min(shift, 63U);
    } else if (shift == 64) {
      value = 0;
    } else {
      value = e.has("L") ? value << shift : value >> shift;
    }
    return static_cast<u32>(e.has("HI") ? value >> 32 : value);
  });
}

u32 look_up(u64 table, u32 a, u32 b, u32 c) {
  u32 result = 0;
  for (const u32 row : Bits{table}) {
    result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

void logic(Execution& e) {
  const auto a = e.get(1), b = e.get(2), c = e.get(3);
  const auto result = [&, table = e.operand(4).value](u32 lane) {
    return look_up(table, a[lane], b[lane], c[lane]);
  };
  e.set(result);
  if (e.in.leading != 0) e.set_predicate(0, lanes_where(result) | e.test(1));
}

void predicate_logic(Execution& e) {
  const u32 a = e.test(2), b = e.test(3), c = e.test(4);
  for (const size_t index : {0, 1})
    e.set_predicate(index, look_up(e.operand(index).value, a, b, c));
}

void compare(Execution& e) {
  const auto a = e.get(0), b = e.get(1);
  const u32 sign = e.has("U32") ? 0 : 1U << 31;
  const u32 less = lanes_where([&](u32 lane) { return (a[lane] ^ sign) < (b[lane] ^ sign); });
  const u32 equal = lanes_where([&](u32 lane) { return a[lane] == b[lane]; });
  u32 mask = 0;
  if (e.has("LT") || e.has("LE") || e.has("NE")) mask |= less;
  if (e.has("GT") || e.has("GE") || e.has("NE")) mask |= ~less & ~equal;
  // Equal high words leave the decision to the comparison of the low ones.
  if (e.has("EX")) {
    mask |= equal & e.test(3);
  } else if (e.has("EQ") || e.has("LE") || e.has("GE")) {
    mask |= equal;
  }
  e.set_comparison(mask);
}

void select(Execution& e) {
  e.set([a = e.get(1), b = e.get(2), first = e.test(0)](u32 lane) {
    return bit(first, lane) != 0 ? a[lane] : b[lane];
  });
}

void min_max(Execution& e) {
  e.set([&, a = e.get(1), b = e.get(2), least = e.test(e.in.leading)](u32 lane) {
    return (widen(e, a[lane]) < widen(e, b[lane])) == (bit(least, lane) != 0) ? a[lane] : b[lane];
  });
}

void add_min_max(Execution& e) {
  e.set([&, a = e.get(1), b = e.get(2), c = e.get(3), least = e.test(e.in.leading)](u32 lane) {
    const u32 sum = a[lane] + b[lane];
    return (widen(e, sum) < widen(e, c[lane])) == (bit(least, lane) != 0) ? sum : c[lane];
  });
}

void permute(Execution& e) {
  e.set([low = e.get(1), choices = e.get(2), high = e.get(3)](u32 lane) {
    const u64 bytes = u64{high[lane]} << 32 | low[lane];
    u32 result = 0;
    for (u32 index = 0; index < 4; ++index) {
      const u32 choice = choices[lane] >> index * 4;
      const u32 byte = bytes >> (choice & 7) * 8 & 0xff;
      result |= ((choice & 8) != 0 ? (byte >> 7) * 0xff : byte) << index * 8;
    }
    return result;
  });
}

void absolute(Execution& e) {
  e.set([a = e.get(1)](u32 lane) { return bit(a[lane], 31) != 0 ? -a[lane] : a[lane]; });
}

void count_bits(Execution& e) {
  e.set([a = e.get(1)](u32 lane) { return std::popcount(a[lane]); });
}

void find_leading_one(Execution& e) {
  e.set([&, a = e.get(1)](u32 lane) {
    const int zeros = std::countl_zero(widen(e, a[lane]) < 0 ? ~a[lane] : a[lane]);
    return e.has("SH") && zeros < 32 ? zeros : 31 - zeros;
  });
}

void pack_predicates(Execution& e) {
  e.set([&, rest = e.get(2), mask = e.get(3)](u32 lane) {
    u32 packed = 0;
    for (u32 number = 0; number < kTruePredicate; ++number)
      packed |= bit(e.warp.predicates[number], lane) << number;
    return (packed & mask[lane]) | (rest[lane] & ~mask[lane]);
  });
}

void extend_sign(Execution& e) {
  const auto value = e.get(1), width = e.get(2);
  e.set([&](u32 lane) {
    const u32 spare = 32 - std::clamp(width[lane], 1U, 32U), top = value[lane] << spare;
    return e.has("U32") ? top >> spare : static_cast<u32>(static_cast<i32>(top) >> spare);
  });
}

void unpack_predicates(Execution& e) {
  const auto bits = e.get(1), mask = e.get(2);
  for (u32 number = 0; number < kTruePredicate; ++number) {
    const u32 chosen = e.lanes & lanes_where([&](u32 lane) { return bit(mask[lane], number); });
    u32& predicate = e.warp.predicates[number];
    predicate = (predicate & ~chosen) |
                (chosen & lanes_where([&](u32 lane) { return bit(bits[lane], number); }));
  }
}

}  // namespace

const Handlers& integer_handlers() {
  static const Handlers handlers = {{"IADD3", add3},
                                    {"VIADD", add},
                                    {"IMAD", multiply_add},
                                    {"LEA", shift_add},
                                    {"SHF", funnel_shift},
                                    {"LOP3", logic},
                                    {"PLOP3", predicate_logic},
                                    {"ISETP", compare},
                                    {"SEL", select},
                                    {"VIMNMX", min_max},
                                    {"VIADDMNMX", add_min_max},
                                    {"SGXT", extend_sign},
                                    {"PRMT", permute},
                                    {"IABS", absolute},
                                    {"POPC", count_bits},
                                    {"FLO", find_leading_one},
                                    {"P2R", pack_predicates},
                                    {"R2P", unpack_predicates}};
  return handlers;
}

}  // namespace fake
