#include "detour/assembler.h"

namespace cudaext::detour {
namespace {

constexpr u32 kZero = sass::kZeroRegister;
constexpr unsigned kStall = 105, kYield = 109, kWriteBoard = 110, kReadBoard = 113, kWaits = 116,
                   kReuse = 122;
constexpr u64 kNoBoard = 7, kAllPredicates = 0x7f;

Word patient(Word word) {
  return word.with(kStall, 4, 15).with(kYield, 1, 0).with(kWaits, 6, 63).with(kReuse, 4, 0);
}

Word make(u32 opcode, u32 to, u32 a, u64 b, u64 modifiers) {
  const Word word{opcode | sass::kTrue << 12 | to << 16 | u64{a} << 24 | b << 32, modifiers};
  return patient(word).with(kWriteBoard, 3, kNoBoard).with(kReadBoard, 3, kNoBoard);
}

/// For an instruction whose latency varies.
Word awaited(Word word) { return word.with(kWriteBoard, 3, 0); }
Word awaited_store(Word word) { return word.with(kWriteBoard, 3, kNoBoard).with(kReadBoard, 3, 0); }

u64 width(u32 size) { return size < 4 ? 2 * (size - 1) : 2 + std::countr_zero(size); }

Word shift(u32 to, u32 low, u32 high, u32 count, bool high_half) {
  return make(0x819, to, low, count, high).with(80, 1, high_half ? 1 : 0);
}

}  // namespace

Word Word::with(unsigned first, unsigned count, u64 value) const {
  Word result = *this;
  u64& half = first < 64 ? result.low : result.high;
  const u64 mask = ((u64{1} << count) - 1) << first % 64;
  half = (half & ~mask) | (value << first % 64 & mask);
  return result;
}

Word Word::when(u32 predicate, bool negated) const {
  return with(12, 3, predicate).with(15, 1, negated ? 1 : 0);
}

Word move(u32 to, u32 from) { return make(0x202, to, 0, from, 0xf00); }
Word move_value(u32 to, u32 value) { return make(0x802, to, 0, value, 0xf00); }
Word move_uniform(u32 to, u32 uniform) { return make(0xc02, to, 0, uniform, 0x800'0f00); }
Word read_special(u32 to, u32 special) { return awaited(make(0x919, to, 0, 0, special << 8)); }

Word load_constant(u32 to, u32 offset) {
  return awaited(make(0xb82, to, kZero, 0, 0x800).with(38, 16, offset));
}

Word load_local(u32 to, i64 offset, u32 size) {
  return awaited(make(0x983, to, sass::kStackPointer, 0, 0x10'0000))
      .with(40, 24, offset)
      .with(73, 3, width(size));
}

// nvdisasm ignores bit 76, which asks for a descriptor. With it, this form is illegal.
Word load_global(u32 to, u32 address, u32 size) {
  return awaited(make(0x381, to, address, 0, 0x1e'0100)).with(73, 3, width(size));
}

Word store_local(i64 offset, u32 from, u32 size) {
  return awaited_store(make(0x387, 0, sass::kStackPointer, from, 0x10'0000))
      .with(40, 24, offset)
      .with(73, 3, width(size));
}

Word save_predicates(u32 to) { return make(0x803, to, kZero, kAllPredicates, 0); }
Word restore_predicates(u32 from) { return make(0x804, 0, from, kAllPredicates, 0); }

Word add(u32 to, u32 a, u32 b, bool subtract) {
  return make(0x210, to, a, b, 0x7f1'e0ff).with(63, 1, subtract ? 1 : 0);
}

Word add_high(u32 to, u32 a, u32 b, bool subtract) {
  return make(0x210, to, a, b, 0x7f'e4ff).with(63, 1, subtract ? 1 : 0);
}

Word add_value(u32 to, u32 a, u32 value) { return make(0x810, to, a, value, 0x7ff'e0ff); }

Word multiply_add(u32 to, u32 a, u32 b, u32 c) { return make(0x224, to, a, b, 0x78e'0200 | c); }
Word multiply_wide(u32 to, u32 a, u32 b) { return make(0x225, to, a, b, 0x78e'00ff); }

Word logic(Logic how, u32 to, u32 a, u32 b) {
  return make(0x212, to, a, b, 0x78e'00ff).with(72, 8, static_cast<u64>(how));
}

Word mask(u32 to, u32 a, u32 value) { return make(0x812, to, a, value, 0x780'c0ff); }

Word shift_left(u32 to, u32 low, u32 high, u32 count, bool high_half) {
  return shift(to, low, high, count, high_half).with(73, 2, 1);
}

Word shift_right(u32 to, u32 low, u32 high, u32 count, bool high_half, bool is_signed) {
  return shift(to, low, high, count, high_half).with(73, 2, is_signed ? 0 : 1).with(76, 1, 1);
}

Word compare(Compare how, u32 a, u32 b) {
  return make(0x20c, 0, a, b, 0x3f0'0070).with(76, 3, static_cast<u64>(how));
}

Word compare_high(Compare how, u32 a, u32 b, bool is_signed) {
  return compare(how, a, b).with(68, 4, 0).with(72, 1, 1).with(73, 1, is_signed ? 1 : 0);
}

Word compare_value(u32 to, Compare how, u32 a, u32 value, bool is_signed, Predicate with,
                   bool either) {
  return make(0x80c, 0, a, value, 0x70'0070)
      .with(73, 1, is_signed ? 1 : 0)
      .with(74, 1, either ? 1 : 0)
      .with(76, 3, static_cast<u64>(how))
      .with(81, 3, to)
      .with(87, 4, with.number | (with.negated ? 8 : 0));
}

Word copy_predicate(u32 to, Predicate from) {
  return compare_value(to, Compare::kEqual, kZero, 0, false, from);
}

Word take_truth(u32 to) { return make(0x807, to, kZero, 1, 0x400'0000); }
Word vote(u32 predicate) { return make(0x806, kZero, 0, 0, 0x100).with(87, 3, predicate); }

Word convert(Convert how, u32 to, u32 from) {
  if (how == Convert::kIntegerToDouble) return awaited(make(0x312, to, 0, from, 0x30'1c00));
  return awaited(make(0x310, to, 0, from, how == Convert::kFloatToDouble ? 0x20'1800 : 0x30'1000));
}

Word add_doubles(u32 to, u32 a, u32 b, bool subtract) {
  return make(0x229, to, a, 0, b).with(75, 1, subtract ? 1 : 0);
}

Word multiply_doubles(u32 to, u32 a, u32 b) { return make(0x228, to, a, b, 0); }

Word compare_doubles(Compare how, u32 a, u32 b) {
  return make(0x22a, 0, a, b, 0x3f0'0000).with(76, 4, static_cast<u64>(how));
}

Word branch(u64 from, u64 to) { return retargeted(make(0x947, 0, 0, 0, 0x380'0000), from, to); }

Word jump(u32 pair) { return make(0x950, 0, pair, 0, 0x3e0'0000); }

Word retargeted(Word original, u64 from, u64 to) {
  const i64 words = static_cast<i64>(to - from - sass::kSize) / 4;
  return original.with(16, 8, words).with(34, 30, words >> 8).with(64, 18, words >> 38);
}

Word displaced(Word original) { return patient(original); }
Word repeated_load(Word original) { return awaited(patient(original)); }

Word store_like(Word model, u32 address, u32 data, u32 size) {
  return awaited_store(patient(model))
      .when(sass::kTrue)
      .with(24, 8, address)
      .with(32, 8, data)
      .with(40, 24, 0)
      .with(73, 3, width(size));
}

}  // namespace cudaext::detour
