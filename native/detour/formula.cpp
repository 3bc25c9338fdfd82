#include "detour/formula.h"

#include <cmath>

namespace cudaext::detour {
namespace {

using namespace agent;

constexpr u32 kMostNodes = 500;

bool among(Op op, std::initializer_list<Op> list) { return std::ranges::count(list, op) != 0; }

Formula node(Node made) {
  for (const Formula& part : {made.a, made.b}) {
    if (!part) continue;
    made.known &= part->known;
    made.doubtful |= part->doubtful && made.kind != Node::kOrUnread;
    made.nodes += part->nodes;
  }
  return made.nodes > kMostNodes ? unknown() : std::make_shared<Node>(std::move(made));
}

Formula raw(Op op, const Formula& a, const Formula& b = {}, u64 value = 0) {
  return node({Node::kApply, value, 0, op, a, b});
}

/// By a power of two. A signed quotient is rounded towards zero.
Formula divide(Op op, const Formula& a, u64 by) {
  const Formula mask = constant(by - 1), count = constant(std::countr_zero(by));
  if (op == kDivUnsigned) return operate(kRshUnsigned, a, count);
  if (op == kRemUnsigned) return operate(kBitAnd, a, mask);
  const Formula bias = operate(kBitAnd, operate(kRshSigned, a, constant(63)), mask);
  const Formula biased = operate(kAdd, a, bias);
  return op == kDivSigned ? operate(kRshSigned, biased, count)
                          : operate(kSub, operate(kBitAnd, biased, mask), bias);
}

/// What `a op b` comes to without an instruction, for a constant `b`.
Formula simplified(Op op, const Formula& a, u64 b) {
  if (op == kAdd && a->kind == Node::kFrame) return leaf(Node::kFrame, a->value + b);
  if (b == 0 && among(op, {kAdd, kSub, kBitOr, kBitXor, kLsh, kRshSigned, kRshUnsigned})) return a;
  if (b == 0 && op == kBitAnd) return constant(0);
  if (b == 1 && (op == kMul || (op == kBitAnd && is_truth(a)))) return a;
  if (b == 1 && op == kBitOr && is_truth(a)) return constant(1);
  if (among(op, {kDivSigned, kDivUnsigned, kRemSigned, kRemUnsigned}) && std::has_single_bit(b) &&
      b >> 63 == 0) {
    return divide(op, a, b);
  }
  return nullptr;
}

Formula unary_node(Op op, const Formula& a) {
  // These need no conversion, which a stub does not have for halves.
  if (among(op, {kIsNan, kIsInf}) && among(a->op, {kFromFloat, kFromHalf})) {
    const bool half = a->op == kFromHalf;
    const Formula infinity = constant(half ? 0x7c00 : 0x7f80'0000);
    const Formula magnitude = operate(kBitAnd, a->a, constant(half ? 0x7fff : 0x7fff'ffff));
    return op == kIsNan ? raw(kLessUnsigned, infinity, magnitude)
                        : raw(kEqual, magnitude, infinity);
  }
  if (op == kFromHalf) return node({.kind = Node::kApply, .op = op, .a = a, .known = false});
  if (op == kLogNot && a->op == kLogNot && is_truth(a->a)) return a->a;
  if (op == kBitNot) return raw(kBitXor, a, constant(~u64{0}));
  if (op == kFromBfloat) return raw(kFromFloat, operate(kLsh, a, constant(16)));
  if (op == kIsInf) {
    return raw(kEqual, operate(kLsh, a, constant(1)),
               constant(std::bit_cast<u64>(double{INFINITY}) << 1));
  }
  return among(op, {kLogNot, kFromInteger, kFromFloat, kRoundToFloat, kIsNan}) ? raw(op, a)
                                                                               : unknown();
}

bool same(const Formula& one, const Formula& other) {
  if (one == other || !one || !other) return one == other;
  return std::tie(one->kind, one->value, one->size, one->op) ==
             std::tie(other->kind, other->value, other->size, other->op) &&
         same(one->a, other->a) && same(one->b, other->b);
}

}  // namespace

Formula constant(u64 value) { return node({Node::kConstant, value}); }

Formula unknown() { return node({.kind = Node::kUnknown, .known = false}); }

Formula leaf(Node::Kind kind, u64 value, u32 size) {
  return node({.kind = kind, .value = value, .size = size, .known = kind != Node::kFrame});
}

Formula pair(const Formula& low, const Formula& high) {
  return node({.kind = Node::kPair, .a = low, .b = high});
}

Formula load(const Formula& address, u32 size) {
  return node({.kind = Node::kLoad, .size = size, .a = address, .doubtful = true});
}

Formula operate(Op op, const Formula& a, const Formula& b) {
  if (a->kind == Node::kConstant && (!b || b->kind == Node::kConstant))
    return constant(b ? binary(op, a->value, b->value) : unary(op, a->value).value_or(0));
  if (!b) return unary_node(op, a);
  if (a->kind == Node::kConstant && among(op, {kAdd, kMul, kBitAnd, kBitOr, kBitXor}))
    return operate(op, b, a);
  if (b->kind == Node::kConstant) {
    if (Formula simple = simplified(op, a, b->value)) return simple;
    if (among(op, {kLsh, kRshSigned, kRshUnsigned}) && b->value < 64) return raw(op, a, b);
  }
  return among(op, {kAdd, kSub, kMul, kBitAnd, kBitOr, kBitXor, kEqual, kLessSigned, kLessUnsigned,
                    kFloatAdd, kFloatSub, kFloatMul, kFloatLess, kFloatEqual})
             ? raw(op, a, b)
             : unknown();
}

Formula extend(Op op, const Formula& a, u32 bits) {
  if (bits == 0 || bits >= 64 || (bits > 1 && is_truth(a))) return a;
  if (a->kind == Node::kConstant)
    return constant(op == kExt ? sign_extend(a->value, bits) : a->value & ((u64{1} << bits) - 1));
  if (bits == 32 && op == kZeroExt && is_narrow(a)) return a;
  const bool again = among(a->op, {kExt, kZeroExt}) && a->value >= bits;
  return raw(op, again ? a->a : a, {}, bits);
}

Formula may_be(const Formula& value, bool wanted) {
  const auto exactly = [&] {
    return !wanted           ? operate(kLogNot, value)
           : is_truth(value) ? value
                             : operate(kLogNot, operate(kLogNot, value));
  };
  if (value->known && !value->doubtful) return exactly();
  if (value->op == kLogNot) return may_be(value->a, !wanted);
  if (!among(value->op, {kBitAnd, kBitOr}) || !is_truth(value)) {
    const Formula found = value->known ? node({.kind = Node::kOrUnread, .a = exactly()}) : value;
    return found->known ? found : constant(1);
  }
  return operate((value->op == kBitAnd) == wanted ? kBitAnd : kBitOr, may_be(value->a, wanted),
                 may_be(value->b, wanted));
}

bool is_constant(const Formula& formula, u64 value) {
  return formula->kind == Node::kConstant && formula->value == value;
}

bool is_truth(const Formula& formula) {
  if (formula->kind == Node::kConstant) return formula->value <= 1;
  if (formula->kind == Node::kOrUnread) return true;
  if (among(formula->op, {kBitAnd, kBitOr})) return is_truth(formula->a) && is_truth(formula->b);
  return among(formula->op,
               {kLogNot, kEqual, kLessSigned, kLessUnsigned, kIsNan, kFloatLess, kFloatEqual});
}

bool is_narrow(const Formula& formula) {
  if (formula->kind == Node::kConstant) return formula->value >> 32 == 0;
  if (formula->kind >= Node::kRegister && formula->kind <= Node::kLocal) return true;
  if (formula->kind == Node::kLoad) return formula->size <= 4;
  if (formula->op == kBitAnd) return is_narrow(formula->a) || is_narrow(formula->b);
  if (formula->op == kRshUnsigned) return is_narrow(formula->a);
  return is_truth(formula) || (formula->op == kZeroExt && formula->value <= 32);
}

std::vector<Formula> terms(const Formula& truth, Op op) {
  if (truth->op != op || !is_truth(truth)) return {truth};
  std::vector<Formula> all = terms(truth->a, op);
  std::ranges::copy(terms(truth->b, op), std::back_inserter(all));
  return all;
}

std::optional<Factors> factors(Op op, const Formula& one, const Formula& other) {
  const Formula none = constant(op == kBitAnd ? 1 : 0);
  Factors found{none, none, none};
  std::vector<Formula> others = terms(other, op);
  bool any = false;
  for (const Formula& term : terms(one, op)) {
    const auto matches = [&](const Formula& it) { return same(term, it); };
    const bool shared = term->kind != Node::kConstant && std::erase_if(others, matches) != 0;
    Formula& chain = shared ? found.common : found.one;
    chain = operate(op, chain, term);
    any |= shared;
  }
  for (const Formula& term : others) found.other = operate(op, found.other, term);
  return any ? std::optional(found) : std::nullopt;
}

void each_node(const Formula& formula, const std::function<void(const Node&)>& visit) {
  visit(*formula);
  for (const Formula& part : {formula->a, formula->b}) {
    if (part) each_node(part, visit);
  }
}

}  // namespace cudaext::detour
