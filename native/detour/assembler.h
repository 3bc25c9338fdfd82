#pragma once

#include "sass/instruction.h"

// The few sm_90 instructions that detours are made of. Each waits for every scoreboard and stalls
// for as long as it can, so none depends on how its neighbours were scheduled.

namespace cudaext::detour {

struct Word {
  u64 low = 0, high = 0;

  static Word of(const sass::Instruction& in) { return {in.bits(0, 64), in.bits(64, 64)}; }
  /// With `count` bits from `first` replaced. The field lies in one half.
  Word with(unsigned first, unsigned count, u64 value) const;
  Word when(u32 predicate, bool negated = false) const;
  bool operator==(const Word&) const = default;
};

/// Those on integers are sets of the outcomes less, equal and greater.
enum class Compare : u8 {
  kLess = 1,
  kEqual = 2,
  kNotGreater = 3,
  kGreater = 4,
  kNotEqual = 5,
  kNotLess = 6,
  kUnordered = 8
};
enum class Logic : u8 { kAnd = 0xc0, kOr = 0xfc, kXor = 0x3c };
enum class Convert : u8 { kFloatToDouble, kDoubleToFloat, kIntegerToDouble };

struct Predicate {
  u32 number = sass::kTrue;
  bool negated = false;
};

// Registers are given by number, the destination first. Comparisons and carries use P0.

Word move(u32 to, u32 from);
Word move_value(u32 to, u32 value);
Word move_uniform(u32 to, u32 uniform);
Word read_special(u32 to, u32 special);
Word load_constant(u32 to, u32 offset);
/// Of 1, 2, 4 or 8 bytes, at an offset from the stack pointer.
Word load_local(u32 to, i64 offset, u32 size);
/// Past the L1 cache, as the debugger reads.
Word load_global(u32 to, u32 address, u32 size);
Word store_local(i64 offset, u32 from, u32 size);
Word save_predicates(u32 to);
Word restore_predicates(u32 from);

/// The low half of a sum or difference, and then the high one.
Word add(u32 to, u32 a, u32 b, bool subtract);
Word add_high(u32 to, u32 a, u32 b, bool subtract);
Word add_value(u32 to, u32 a, u32 value);
Word multiply_add(u32 to, u32 a, u32 b, u32 c);
Word multiply_wide(u32 to, u32 a, u32 b);
Word logic(Logic how, u32 to, u32 a, u32 b);
/// P0 says whether the result has any bit set.
Word mask(u32 to, u32 a, u32 value);
/// One half of the pair `high:low` after a shift.
Word shift_left(u32 to, u32 low, u32 high, u32 count, bool high_half);
Word shift_right(u32 to, u32 low, u32 high, u32 count, bool high_half, bool is_signed);
/// Of the low halves, and then of the high ones.
Word compare(Compare how, u32 a, u32 b);
Word compare_high(Compare how, u32 a, u32 b, bool is_signed);
/// Sets predicate `to` to the comparison and `with`, or to either of them.
Word compare_value(u32 to, Compare how, u32 a, u32 value, bool is_signed, Predicate with = {},
                   bool either = false);
Word copy_predicate(u32 to, Predicate from);
/// 1 if P0 holds, and else 0.
Word take_truth(u32 to);
/// P0 holds in every active lane if `predicate` does in any.
Word vote(u32 predicate);

Word convert(Convert how, u32 to, u32 from);
Word add_doubles(u32 to, u32 a, u32 b, bool subtract);
Word multiply_doubles(u32 to, u32 a, u32 b);
Word compare_doubles(Compare how, u32 a, u32 b);

Word branch(u64 from, u64 to);
/// To the address in a pair of registers.
Word jump(u32 pair);
/// `original`, a branch at any address, as it would be at `from` if it led to `to`.
Word retargeted(Word original, u64 from, u64 to);
/// An instruction that has no target, for another address.
Word displaced(Word original);
/// The same load, but one that the next instruction waits for.
Word repeated_load(Word original);
/// A store like `model`, which has a 64-bit address, of `size` bytes from other registers.
Word store_like(Word model, u32 address, u32 data, u32 size);

}  // namespace cudaext::detour
