#include "detour/check.h"

namespace cudaext::detour {
namespace {

using namespace agent;

constexpr u32 kZero = sass::kZeroRegister;

u32 pairs_needed(const Formula& formula) {
  if (!formula->a) return 1;
  const u32 first = pairs_needed(formula->a);
  const bool shifts = formula->op >= kLsh && formula->op <= kRshUnsigned;
  if (!formula->b || shifts) return first;
  const u32 second = pairs_needed(formula->b);
  return first == second ? first + 1 : std::max(first, second);
}

/// A stack machine whose cells are pairs of registers.
class Generator {
 public:
  explicit Generator(Check& code) : pairs_(code.pairs), out_(code.test) {}

  void compute(const Formula& formula, size_t cell) {
    const u32 to = pairs_[cell];
    if (formula->kind == Node::kConstant)
      return emit({move_value(to, formula->value), move_value(to + 1, formula->value >> 32)});
    if (!formula->a) return emit({input(*formula, to), move(to + 1, kZero)});
    if (!formula->b || (formula->op >= kLsh && formula->op <= kRshUnsigned)) {
      compute(formula->a, cell);
      return in_place(*formula, to);
    }
    const bool swapped = pairs_needed(formula->b) > pairs_needed(formula->a);
    compute(swapped ? formula->b : formula->a, cell);
    compute(swapped ? formula->a : formula->b, cell + 1);
    const u32 other = pairs_[cell + 1];
    combine(*formula, to, swapped ? other : to, swapped ? to : other);
  }

 private:
  void emit(std::initializer_list<Word> words) { out_.insert(out_.end(), words); }

  Word input(const Node& leaf, u32 to) const {
    const auto number = static_cast<u32>(leaf.value);
    if (leaf.kind == Node::kUniform) return move_uniform(to, number);
    if (leaf.kind == Node::kSpecial) return read_special(to, number);
    if (leaf.kind == Node::kParameter) return load_constant(to, number);
    if (leaf.kind == Node::kLocal) return load_local(to, number, 4);
    const auto saved = std::ranges::find(pairs_, number / 2 * 2);
    if (saved == pairs_.end()) return move(to, number);
    return load_local(to, -8 * (saved - pairs_.begin() + 1) + number % 2 * i64{4}, 4);
  }

  void take(u32 to) { emit({take_truth(to), move(to + 1, kZero)}); }

  void shift(Op op, u32 r, u32 count) {
    const bool is_signed = op == kRshSigned;
    if (op == kLsh)
      return emit(
          {shift_left(r + 1, r, r + 1, count, true), shift_left(r, r, r + 1, count, false)});
    emit({shift_right(r, r, r + 1, count, false, is_signed),
          shift_right(r + 1, r, r + 1, count, true, is_signed)});
  }

  void in_place(const Node& node, u32 r) {
    switch (node.op) {
      case kExt:
      case kZeroExt:
        if (node.value == 32)
          return emit({node.op == kExt ? shift_right(r + 1, kZero, r, 31, true, true)
                                       : move(r + 1, kZero)});
        shift(kLsh, r, 64 - node.value);
        return shift(node.op == kExt ? kRshSigned : kRshUnsigned, r, 64 - node.value);
      case kLogNot:
        emit({logic(Logic::kOr, r, r, r + 1), compare(Compare::kEqual, r, kZero)});
        return take(r);
      case kIsNan:
        emit({compare_doubles(Compare::kUnordered, r, r)});
        return take(r);
      case kFromInteger:
        return emit({convert(Convert::kIntegerToDouble, r, r)});
      case kRoundToFloat:
        emit({convert(Convert::kDoubleToFloat, r, r)});
        [[fallthrough]];
      case kFromFloat:
        return emit({convert(Convert::kFloatToDouble, r, r)});
      default:
        return shift(node.op, r, node.b->value);
    }
  }

  /// `to` is one of `a` and `b`, and both may be overwritten.
  void combine(const Node& node, u32 to, u32 a, u32 b) {
    const Op op = node.op;
    if (node.kind == Node::kPair) return emit({move(to + 1, b), move(to, a)});
    if (op == kAdd || op == kSub)
      return emit({add(to, a, b, op == kSub), add_high(to + 1, a + 1, b + 1, op == kSub)});
    if (op == kMul) {
      const u32 cross = (to == a ? b : a) + 1;
      return emit({multiply_add(a + 1, a + 1, b, kZero), multiply_add(cross, a, b + 1, a + 1),
                   multiply_wide(to, a, b), add(to + 1, to + 1, cross, false)});
    }
    if (op >= kBitAnd && op <= kBitXor) {
      const Logic how = op == kBitAnd ? Logic::kAnd : op == kBitOr ? Logic::kOr : Logic::kXor;
      return emit({logic(how, to, a, b), logic(how, to + 1, a + 1, b + 1)});
    }
    if (op == kFloatAdd || op == kFloatSub) return emit({add_doubles(to, a, b, op == kFloatSub)});
    if (op == kFloatMul) return emit({multiply_doubles(to, a, b)});
    const Compare how = op == kEqual || op == kFloatEqual ? Compare::kEqual : Compare::kLess;
    if (op == kFloatLess || op == kFloatEqual) {
      emit({compare_doubles(how, a, b)});
    } else {
      emit({compare(how, a, b), compare_high(how, a + 1, b + 1, op == kLessSigned)});
    }
    take(to);
  }

  const std::vector<u32>& pairs_;
  std::vector<Word>& out_;
};

}  // namespace

Check generate(const Formula& truth, const std::vector<u32>& spare) {
  const u32 needed = pairs_needed(truth);
  if (needed > spare.size()) throw Unavailable("the kernel has too few registers to lend");
  Check code{{spare.begin(), spare.begin() + needed}};
  const u32 first = code.pairs.front();
  code.restore = {load_local(first, code.predicates_offset(), 4), restore_predicates(first)};
  for (i64 offset = 0; const u32 pair : code.pairs) {
    code.save.push_back(store_local(offset -= 8, pair, 8));
    code.restore.push_back(load_local(pair, offset, 8));
  }
  code.save.push_back(save_predicates(first));
  code.save.push_back(store_local(code.predicates_offset(), first, 4));
  Generator(code).compute(truth, 0);
  code.test.push_back(compare(Compare::kNotEqual, first, kZero));
  code.test.push_back(vote());
  return code;
}

std::set<u32> registers_of(const Formula& formula) {
  std::set<u32> found;
  if (formula->kind == Node::kRegister) found.insert(formula->value);
  for (const Formula& part : {formula->a, formula->b}) {
    if (part) found.merge(registers_of(part));
  }
  return found;
}

}  // namespace cudaext::detour
