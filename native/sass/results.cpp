#include "sass/effects.h"
#include "sass/operations.h"

namespace cudaext::sass {
namespace {

constexpr u64 kWord = 0xffff'ffff;

bool runs_uniformly(u32 operation) {
  return is_uniform_twin(operation) || among(operation, {kUldc, kLdcu, kS2ur});
}

u64 truth(const Instruction& in, Inputs& inputs, unsigned field) {
  const u32 number = in.bits(field, 3);
  const File file = runs_uniformly(in.operation()) ? File::kUniformPredicate : File::kPredicate;
  return (number == kTrue || inputs.read(file, number) != 0) != in.bit(field + 3) ? 1 : 0;
}

struct Outcome {
  u64 value = 0;
  std::optional<bool> flag;  ///< For the predicate at bit 81: a carry, or a comparison.
};

/// The integer operations that addresses are made with. Any other form throws Lost.
class Computation {
 public:
  Computation(const Instruction& instruction, Inputs& inputs)
      : in(instruction),
        inputs_(inputs),
        op_(in.operation() - (is_uniform_twin(in.operation()) ? kUniformTwin : 0)),
        own_(runs_uniformly(in.operation()) ? File::kUniform : File::kGeneral) {}

  Outcome run() {
    switch (op_) {
      case kMov:
        if (!is_wide(in, op_)) return {b()};
        return {in.form() == 2 ? in.bits(24, 64) : pair(&Computation::b)};
      case kSel:
        if (is_wide(in, op_)) break;
        return {predicate(87) != 0 ? a() : b()};
      case kS2r:
      case kS2ur:
        return {inputs_.special(in.bits(72, 8))};
      case kR2ur:
        return {a()};
      case kLdc:
      case kUldc:
      case kLdcu:
        return load_constant();
      case kIsetp:
        return compare();
      case kPlop3:
      case kLop3:
        return logic();
      case kViadd:
      case kIadd:
      case kIadd3:
      case kLea:
        return add();
      case kImad:
      case kImadWide:
      case kImadHigh:
        return multiply();
      case kShf:
        return shift();
      default:
        break;
    }
    throw Lost{};
  }

 private:
  static void require(bool understood) {
    if (!understood) throw Lost{};
  }

  u64 read(File file, unsigned field, u32 word) {
    const bool uniform = file == File::kUniform;
    const u32 number = in.bits(field, uniform ? in.encoding()->uniform_bits : 8);
    const u32 zero = uniform ? in.encoding()->zero_uniform() : kZeroRegister;
    return number == zero ? 0 : inputs_.read(file, number + word);
  }

  /// Bits 32-63 hold b or c, as the form says. The other is the register at bits 64-71.
  u64 operand(bool third, u32 word) {
    const u32 form = in.form();
    if (third != among(form, {2, 3, 7})) return read(own_, 64, word);
    if (form == 1) return read(own_, 32, word);
    if (form == 6 || form == 7) return read(File::kUniform, 32, word);
    if (form == 3 || form == 5) {
      require(!in.bit(91));  // Its bank is named by a uniform register.
      return inputs_.constant(in.bits(54, 5), in.bits(38, 16) + 4 * word);
    }
    require(word == 0);
    return in.bits(32, 32);
  }

  u64 a(u32 word = 0) { return read(own_, 24, word); }
  u64 b(u32 word = 0) { return operand(false, word); }
  u64 c(u32 word = 0) { return operand(true, word); }
  u64 pair(u64 (Computation::*part)(u32)) { return (this->*part)(1) << 32 | (this->*part)(0); }
  u64 predicate(unsigned field) { return truth(in, inputs_, field); }
  bool extended() const { return in.bit(74); }
  bool negated_b() const { return in.form() != 4 && in.form() != 2 && in.bit(63); }
  u64 carry(unsigned field) { return extended() ? predicate(field) : 0; }
  u64 signed_by(bool negate, u64 word) const {
    return negate ? (~word & kWord) + (extended() ? 0 : 1) : word;
  }
  static Outcome with_carry(u64 sum) { return {sum & kWord, sum > kWord}; }

  Outcome load_constant() {
    require(in.bits(73, 3) >= 4 && in.bits(73, 3) <= 5);
    require(op_ == kLdcu ? in.form() == 3 : in.form() == 5 && !in.bit(91));
    require(op_ != kLdc || in.bits(78, 2) == 0);
    const u32 bank = in.bits(54, 5);
    const u32 offset =
        (op_ == kLdcu ? in.bits(37, 17) : in.bits(38, 16)) + (op_ == kUldc ? 0 : a());
    const u64 high = in.bits(73, 3) == 5 ? inputs_.constant(bank, offset + 4) : 0;
    return {high << 32 | inputs_.constant(bank, offset)};
  }

  Outcome compare() {
    require(in.bits(74, 2) <= 1 && !(in.encoding()->wide_integers && in.bit(80)));
    const auto number = [&](u64 word) {
      return in.bit(73) ? sign_extend(word, 32) : static_cast<i64>(word);
    };
    const i64 left = number(a());
    const i64 right = number(b());
    // Bits 76, 77 and 78 accept less, equal and greater.
    u64 holds = in.bits(left < right ? 76 : (left == right ? 77 : 78), 1);
    if (in.bit(72) && left == right) holds = predicate(68);  // Of two pairs: the low words decide.
    return {0, (in.bit(74) ? holds | predicate(87) : holds & predicate(87)) != 0};
  }

  Outcome logic() {
    if (op_ == kPlop3) {
      require(!in.bit(67) && in.form() == 4);
      const u64 table = in.bits(72, 5) << 3 | in.bits(64, 3);
      return {0, (table >> (predicate(87) << 2 | predicate(77) << 1 | predicate(68)) & 1) != 0};
    }
    require(!in.bit(80) && predicate(87) == 0);
    u32 value = 0;
    for (const u32 row : {0, 1, 2, 3, 4, 5, 6, 7}) {
      if (!in.bit(72 + row)) continue;
      value |= (row & 4 ? a() : ~a()) & (row & 2 ? b() : ~b()) & (row & 1 ? c() : ~c());
    }
    return {value, value != 0};
  }

  Outcome add() {
    if (op_ == kIadd3) {
      const Outcome sum = with_carry(signed_by(in.bit(72), a()) + signed_by(negated_b(), b()) +
                                     signed_by(in.bit(75), c()) + carry(87) + carry(77));
      return in.bits(84, 3) == kTrue ? sum : Outcome{sum.value};
    }
    require(!in.bit(72) && !negated_b());
    if (op_ == kViadd) {
      require(in.bits(72, 16) == 0);
      return {a() + b()};
    }
    if (op_ == kIadd) {
      require(in.encoding()->wide_integers && !extended());
      if (!is_wide(in, op_)) return {a() + b()};
      return {pair(&Computation::a) +
              (in.form() == 4 ? sign_extend(b(), 32) : pair(&Computation::b))};
    }
    const u64 places = in.bits(75, 5);
    if (!in.bit(80)) return with_carry((a() << places & kWord) + b() + carry(87));
    const u64 wide = in.bit(73) ? sign_extend(a(), 32) : c() << 32 | a();
    return with_carry((wide << places >> 32) + b() + carry(87));
  }

  Outcome multiply() {
    require(!in.bit(72) && !negated_b());
    if (op_ == kImad) return {a() * b() + signed_by(in.bit(75), c()) + carry(87)};
    require(!in.bit(75) && !extended());
    const auto widen = [&](u64 word) -> u64 { return in.bit(73) ? sign_extend(word, 32) : word; };
    const u64 wide = widen(a()) * widen(b()) + pair(&Computation::c);
    return {op_ == kImadHigh ? wide >> 32 : wide};
  }

  Outcome shift() {
    const u64 places = b();
    require(places < 32);
    const u64 wide = c() << 32 | a();
    u64 shifted = wide << places;
    if (in.bit(76)) shifted = in.bit(73) ? wide >> places : static_cast<i64>(wide) >> places;
    return {in.bit(80) ? shifted >> 32 : shifted};
  }

  const Instruction& in;
  Inputs& inputs_;
  u32 op_;
  File own_;  ///< The file that its register fields name.
};

}  // namespace

bool is_enabled(const Instruction& in, Inputs& inputs) { return truth(in, inputs, 12) != 0; }

u32 result(const Instruction& in, File file, u32 number, Inputs& inputs) {
  if (in.encoding() == nullptr) throw Lost{};
  const Outcome outcome = Computation(in, inputs).run();
  if (file == File::kGeneral || file == File::kUniform)
    return outcome.value >> (number == in.destination() ? 0 : 32);
  if (!outcome.flag || in.bits(81, 3) != number) throw Lost{};
  return *outcome.flag ? 1 : 0;
}

}  // namespace cudaext::sass
