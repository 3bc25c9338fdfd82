#include "detour/check.h"

namespace cudaext::detour {
namespace {

using namespace agent;

constexpr u32 kZero = sass::kZeroRegister;
/// Predicates. P0 is for carries and the like.
constexpr u32 kAll = 1, kAny = 2, kUnread = 3, kSafe = 4;

/// A truth as one instruction finds it: the low half of `word` against a number.
struct Comparison {
  Formula word;
  Compare how = Compare::kNotEqual;
  u32 value = 0;
  bool is_signed = false;
};

Comparison as_comparison(const Formula& truth) {
  if (truth->op == kLogNot && is_narrow(truth->a)) {
    Comparison inner = as_comparison(truth->a);
    inner.how = static_cast<Compare>(static_cast<u8>(inner.how) ^ 7);
    return inner;
  }
  if (truth->op != kEqual && truth->op != kLessSigned && truth->op != kLessUnsigned) return {truth};
  const bool flipped = truth->a->kind == Node::kConstant;
  const Formula &word = flipped ? truth->b : truth->a, &number = flipped ? truth->a : truth->b;
  const bool is_signed = word->op == kExt && word->value <= 32 && truth->op != kLessUnsigned;
  const bool fits = is_signed ? static_cast<u64>(sign_extend(number->value, 32)) == number->value
                              : is_narrow(word) && is_narrow(number);
  if (number->kind != Node::kConstant || !fits) return {truth};
  const Compare less = flipped ? Compare::kGreater : Compare::kLess;
  return {word, truth->op == kEqual ? Compare::kEqual : less, static_cast<u32>(number->value),
          is_signed};
}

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
  Generator(const Question& question, std::vector<u32> pairs)
      : question_(question), pairs_(std::move(pairs)) {
    Predicate so_far = question.guard;
    if (so_far.number != sass::kTrue) emit({copy_predicate(kAll, std::exchange(so_far, {kAll}))});
    for (const Formula& needed : terms(question.truth, kBitAnd)) {
      const std::vector<Formula> choices = terms(needed, kBitOr);
      if (choices.size() == 1) {
        test(kAll, needed, so_far, false);
      } else {
        for (bool later = false; const Formula& choice : choices) {
          test(kAny, choice, later ? Predicate{kAny} : Predicate{}, later);
          later = true;
        }
        emit({copy_predicate(kAll, {kAny}).when(so_far.number, so_far.negated)});
      }
      so_far = {kAll};
    }
    emit({vote(kAll)});
  }

  const std::vector<Word>& code() const { return out_; }
  size_t cells_used() const { return used_; }

 private:
  void emit(std::initializer_list<Word> words) { out_.insert(out_.end(), words); }

  u32 registers_at(size_t cell) {
    if (cell >= pairs_.size()) throw Unavailable("the kernel has too few registers to lend");
    used_ = std::max(used_, cell + 1);
    return pairs_[cell];
  }

  void test(u32 to, const Formula& truth, Predicate with, bool either) {
    const Comparison it = as_comparison(truth);
    emit({compare_value(to, it.how, low_half(it.word), it.value, it.is_signed, with, either)});
  }

  /// Returns the register that has it.
  u32 low_half(const Formula& formula) {
    const u32 to = registers_at(0);
    const Node& it = *formula;
    const auto made = [&](Word word) { return emit({word}), to; };
    if (it.kind == Node::kRegister && std::ranges::count(pairs_, it.value / 2 * 2) == 0)
      return it.value;
    if (!it.a && it.kind != Node::kConstant) return made(input(it, to));
    if (it.kind == Node::kPair || ((it.op == kExt || it.op == kZeroExt) && it.value >= 32))
      return low_half(it.a);
    if (it.op == kZeroExt) return made(mask(to, low_half(it.a), (1U << it.value) - 1));
    if (it.b && it.b->kind == Node::kConstant) {
      const auto value = static_cast<u32>(it.b->value);
      if (it.op == kBitAnd) return made(mask(to, low_half(it.a), value));
      if (it.op == kAdd) return made(add_value(to, low_half(it.a), value));
      if (it.op == kLsh && value < 32)
        return made(shift_left(to, low_half(it.a), kZero, value, false));
      if (it.op == kRshUnsigned && value < 32 && is_narrow(it.a))
        return made(shift_right(to, low_half(it.a), kZero, value, false, false));
    }
    compute(formula, 0);
    return to;
  }

  void load(u32 r, u32 size) {
    const Predicate holds{0}, never{sass::kTrue, true};
    emit({copy_predicate(kSafe, never)});
    for (const Range range : question_.readable) {
      emit({compare_value(0, Compare::kEqual, r + 1, range.low >> 32, false),
            compare_value(0, Compare::kNotLess, r, range.low, false, holds),
            compare_value(0, Compare::kNotGreater, r, range.high - 1, false, holds),
            copy_predicate(kSafe, {}).when(0)});
    }
    emit({mask(kZero, r, size - 1), copy_predicate(kSafe, never).when(0),
          load_global(r, r, size).when(kSafe), copy_predicate(kUnread, {}).when(kSafe, true)});
    if (size < 8) emit({move(r + 1, kZero)});
  }

  void compute(const Formula& formula, size_t cell) {
    const u32 to = registers_at(cell);
    if (formula->kind == Node::kOrUnread) {
      emit({copy_predicate(kUnread, {sass::kTrue, true})});
      compute(formula->a, cell);
      return emit({move_value(to, 1).when(kUnread)});
    }
    if (formula->kind == Node::kConstant)
      return emit({move_value(to, formula->value), move_value(to + 1, formula->value >> 32)});
    if (!formula->a) return emit({input(*formula, to), move(to + 1, kZero)});
    if (!formula->b || (formula->op >= kLsh && formula->op <= kRshUnsigned)) {
      compute(formula->a, cell);
      return formula->kind == Node::kLoad ? load(to, formula->size) : in_place(*formula, to);
    }
    const bool swapped = pairs_needed(formula->b) > pairs_needed(formula->a);
    compute(swapped ? formula->b : formula->a, cell);
    compute(swapped ? formula->a : formula->b, cell + 1);
    const u32 other = pairs_[cell + 1];
    combine(*formula, to, swapped ? other : to, swapped ? to : other);
  }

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

  const Question& question_;
  std::vector<u32> pairs_;
  std::vector<Word> out_;
  size_t used_ = 0;
};

}  // namespace

Check generate(const Question& question, std::vector<u32> spare, bool first_too) {
  const std::set<u32> read = registers_of(question.truth);
  std::stable_partition(spare.begin() + (first_too ? 1 : 0), spare.end(), [&](u32 first) {
    return !read.contains(first) && !read.contains(first + 1);
  });
  spare.resize(Generator(question, spare).cells_used());
  Check code{spare};
  code.test = Generator(question, spare).code();
  const u32 first = code.pairs.front();
  code.restore = {load_local(first, code.predicates_offset(), 4), restore_predicates(first)};
  for (i64 offset = 0; const u32 pair : code.pairs) {
    code.save.push_back(store_local(offset -= 8, pair, 8));
    code.restore.push_back(load_local(pair, offset, 8));
  }
  code.save.push_back(save_predicates(first));
  code.save.push_back(store_local(code.predicates_offset(), first, 4));
  return code;
}

std::set<u32> registers_of(const Formula& formula) {
  std::set<u32> found;
  each_node(formula, [&](const Node& node) {
    if (node.kind == Node::kRegister) found.insert(node.value);
  });
  return found;
}

}  // namespace cudaext::detour
