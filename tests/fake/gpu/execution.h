#pragma once

#include <cmath>

#include "gpu/warp.h"

namespace fake {

/// One instruction being run by one warp, whose `pc` is already that of the next. Operands are
/// read and written for all lanes at once. Handlers throw std::logic_error at forms they lack.
class Execution {
 public:
  Execution(Warp& warp, const Instruction& in, const Memory& memory, std::string& output)
      : warp(warp), in(in), memory(memory), output(output), lanes(warp.active & test(in.guard)) {}

  Warp& warp;
  const Instruction& in;
  const Memory& memory;
  std::string& output;  ///< For the application's stderr.
  const u32 lanes;      ///< Those that are active and pass the guard.
  Fault late_fault;     ///< One that the warp does not live to see.

  bool has(Modifier modifier) const { return in.has(modifier); }
  const Operand& operand(size_t index) const { return in.operands.at(index); }

  /// Word `word` of an operand, before any sign or inversion.
  Lanes<u32> raw(size_t index, u32 word = 0) const;
  Lanes<u64> raw_pair(size_t index) const;

  /// An operand as u32, u64, float or double.
  template <typename T = u32>
  Lanes<T> get(size_t index) const {
    const Operand& from = operand(index);
    Lanes<T> row;
    if constexpr (sizeof(T) == sizeof(u64)) {
      row = std::bit_cast<Lanes<T>>(raw_pair(index));
    } else {
      row = std::bit_cast<Lanes<T>>(raw(index));
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (from.kind == Operand::Kind::kImmediate) row.fill(static_cast<T>(from.real));
      if (from.absolute) std::ranges::for_each(row, [](T& value) { value = std::abs(value); });
    } else {
      if (from.inverted) std::ranges::for_each(row, [](T& value) { value = ~value; });
    }
    if (from.negated) std::ranges::for_each(row, [](T& value) { value = -value; });
    return row;
  }

  /// Writes word `word` of the first operand.
  void put(const Lanes<u32>& row, u32 word = 0);

  /// Sets the first operand to `compute(lane)`, which has 4 or 8 bytes.
  template <typename Compute>
  void set(Compute compute) {
    Lanes<u32> low;
    if constexpr (sizeof(compute(0)) == sizeof(u64)) {
      Lanes<u32> high;
      for (u32 lane = 0; lane < kLanes; ++lane) {
        const auto value = std::bit_cast<u64>(compute(lane));
        low[lane] = value;
        high[lane] = value >> 32;
      }
      put(high, 1);
    } else {
      for (u32 lane = 0; lane < kLanes; ++lane) low[lane] = std::bit_cast<u32>(compute(lane));
    }
    put(low);
  }

  u32 test(Predicate predicate) const {
    const auto& file = predicate.uniform ? warp.uniform_predicates : warp.predicates;
    const u32 mask = predicate.number == kTruePredicate ? kAllLanes : file[predicate.number];
    return predicate.inverted ? ~mask : mask;
  }
  u32 test(size_t index) const { return test(in.predicates.at(index)); }
  void set_predicate(size_t index, u32 mask);
  /// Finishes a SETP: combines `mask` with the third predicate, into the first two.
  void set_comparison(u32 mask);

 private:
  Lanes<u32> constant(const Operand& from, u32 word) const;
};

inline u32 bit(u32 mask, u32 lane) { return mask >> lane & 1; }

template <typename Test>
u32 lanes_where(Test test) {
  u32 mask = 0;
  for (u32 lane = 0; lane < kLanes; ++lane) mask |= (test(lane) ? 1U : 0U) << lane;
  return mask;
}

using Handlers = std::map<std::string_view, Handler>;
const Handlers& integer_handlers();
const Handlers& floating_handlers();
const Handlers& access_handlers();
const Handlers& control_handlers();

}  // namespace fake
