#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "view/agent_ops.h"

namespace cudaext::detour {

/// A 64-bit value, as a function of one thread's state at one instruction.
struct Node;
using Formula = std::shared_ptr<const Node>;

struct Node {
  enum Kind : u8 {
    kConstant,
    kUnknown,
    kFrame,  ///< The generic address that is `value` past the stack pointer.
    // These are zero-extended. `value` is a number or an offset.
    kRegister,
    kUniform,
    kSpecial,
    kParameter,
    kLocal,     ///< Of `size` bytes, at an offset from the stack pointer.
    kLoad,      ///< `size` bytes at the global address `a`, if that is sure to be mapped.
    kOrUnread,  ///< The truth `a`, or 1 if one of its loads was not made.
    kPair,      ///< Of the low halves of `a` and `b`.
    kApply,     ///< `op` of `a`, and of `b` if it takes two. An extension is of `value` bits.
  } kind = kConstant;
  u64 value = 0;
  u32 size = 0;
  agent::Op op = agent::kEnd;
  Formula a, b;
  /// Whether a stub can compute it.
  bool known = true;
  /// Whether it has a load that may not be made.
  bool doubtful = false;
  u32 nodes = 1;
};

Formula constant(u64 value);
Formula unknown();
Formula leaf(Node::Kind kind, u64 value, u32 size = 4);
Formula pair(const Formula& low, const Formula& high);
Formula load(const Formula& address, u32 size);
/// These fold constants, and give an unknown for what a stub has no instructions for.
Formula operate(agent::Op op, const Formula& a, const Formula& b = {});
Formula extend(agent::Op op, const Formula& a, u32 bits);

/// Gives 1 wherever the truth of `value` is `wanted`, and else 0 as far as that is known.
Formula may_be(const Formula& value, bool wanted);
bool is_constant(const Formula& formula, u64 value);
/// Whether its only values are 0 and 1.
bool is_truth(const Formula& formula);
/// Whether it is the same as its low half, zero-extended.
bool is_narrow(const Formula& formula);
/// The operands of a chain of `op` on truths.
std::vector<Formula> terms(const Formula& truth, agent::Op op);
/// Two chains of `op`, as the terms that they share and the rest of each.
struct Factors {
  Formula common, one, other;
};
/// Nothing if they share none.
std::optional<Factors> factors(agent::Op op, const Formula& one, const Formula& other);
void each_node(const Formula& formula, const std::function<void(const Node&)>& visit);

}  // namespace cudaext::detour
