#include "detour/store_question.h"

#include "detour/lift.h"

namespace cudaext::detour {
namespace {

using namespace agent;
using sass::Access;

Formula word(u32 number) {
  return number >= sass::kZeroRegister ? constant(0) : leaf(Node::kRegister, number);
}

/// Without its offset.
Formula address_of(const Access& access, bool whole) {
  Formula sum = operate(kLsh, word(access.base), constant(access.shift));
  if (access.wide_base && whole) sum = pair(word(access.base), word(access.base + 1));
  if (!access.uniform) return sum;
  const Formula low = leaf(Node::kUniform, *access.uniform);
  return operate(kAdd, sum, whole ? pair(low, leaf(Node::kUniform, *access.uniform + 1)) : low);
}

Formula in_range(const Access& access, const Watch& watch) {
  const u64 first = watch.range.low - (access.size - 1) - access.offset;
  const Formula length = constant(watch.range.high - access.offset - first);
  if (watch.kernel) {
    const Formula distance = operate(kAdd, address_of(access, false), constant(-first));
    return operate(kLessUnsigned, extend(kZeroExt, distance, std::countr_zero(Grid::kWindowSize)),
                   length);
  }
  const u64 last = first + length->value - 1;
  if (!access.wide_base || access.uniform || first >> 32 != last >> 32)
    return operate(kLessUnsigned, operate(kSub, address_of(access, true), constant(first)), length);
  const Formula low = word(access.base);
  const auto at_most = [](const Formula& a, const Formula& b) {
    return operate(kLogNot, operate(kLessUnsigned, b, a));
  };
  return operate(kBitAnd, operate(kEqual, word(access.base + 1), constant(first >> 32)),
                 operate(kBitAnd, at_most(constant(static_cast<u32>(first)), low),
                         at_most(low, constant(static_cast<u32>(last)))));
}

/// The values of the whole elements that it stores, or else one that is not known.
std::vector<Formula> new_values(const Access& access, const Watch& watch) {
  const u32 size = watch.element;
  if (!access.source || size > std::min(access.size, 8U) || !std::has_single_bit(size) ||
      watch.range.low % size != 0)
    return {unknown()};
  std::vector<Formula> all;
  for (u32 at = 0; at < access.size; at += size) {
    const Formula low = word(*access.source + at / 4);
    all.push_back(size == 8 ? pair(low, word(*access.source + at / 4 + 1))
                            : extend(kZeroExt, operate(kRshUnsigned, low, constant(at % 4 * 8ULL)),
                                     8 * size));
  }
  return all;
}

/// The terms on coordinates are the same for each element of a vector, and are needed only once.
Formula either(const Formula& one, const Formula& other) {
  const std::optional<Factors> parts = factors(kBitAnd, one, other);
  return parts ? operate(kBitAnd, parts->common, operate(kBitOr, parts->one, parts->other))
               : operate(kBitOr, one, other);
}

}  // namespace

Question may_hit(const sass::Instruction& in, const CodePlace& place,
                 std::span<const Watch> watches) {
  const Access access = in.memory_access().value_or(Access{});
  Formula any = constant(0);
  for (const Watch& watch : watches) {
    if (!watch.concerns(access)) continue;
    Formula holds = constant(watch.filter.empty() ? 1 : 0);
    for (const Formula& value : new_values(access, watch))
      holds = either(holds, lift({&watch.filter, 1}, place, {false, value}).may_hold);
    any = operate(kBitOr, any, operate(kBitAnd, in_range(access, watch), may_be(holds, true)));
  }
  return {may_be(any, true), {in.guard(), in.guard_negated()}, {}};
}

}  // namespace cudaext::detour
