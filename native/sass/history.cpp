#include "sass/history.h"

#include <array>

namespace cudaext::sass {
namespace {

using File = History::File;

enum Operation : u16 {
  kMov = 0x002,
  kR2p = 0x004,
  kSel = 0x007,
  kIsetp = 0x00c,
  kIadd3 = 0x010,
  kLea = 0x011,
  kLop3 = 0x012,
  kShf = 0x019,
  kPlop3 = 0x01c,
  kImad = 0x024,
  kImadWide = 0x025,
  kImadHigh = 0x027,
  kViadd = 0x036,
  kUmov = 0x082,
  kUlea = 0x091,
  kUldc = 0x0b9,
  kR2ur = 0x0ca,
  kS2r = 0x119,
  kLdc = 0x182,
  kOldR2ur = 0x1c2,  ///< Before sm_90.
  kS2ur = 0x1c3,
  kRedux = 0x1c4,
};

bool among(u32 operation, std::initializer_list<u32> list) {
  return std::ranges::count(list, operation) != 0;
}

/// Errs towards yes: an instruction that is not known may write four registers.
bool may_write(const Instruction& in, File file, u32 number) {
  const u32 op = in.operation();
  const std::optional<Access> access = in.memory_access();
  const bool uniform = (op >= 0x080 && op < 0x0c0) || among(op, {kR2ur, kOldR2ur, kS2ur, kRedux});
  const bool control = op >= 0x140 && op < 0x160 && !among(op, {0x14e, 0x155});
  // NOP, DEPBAR, BAR, CCTL, MEMBAR, ERRBAR and LDGDEPBAR. A store's fault often arrives in these.
  if (control || among(op, {0x118, 0x11a, 0x11d, 0x18f, 0x192, 0x1ab, 0x1af})) return false;
  if (file == File::kPredicate) {
    // MOV, SEL, PRMT, SHF, float arithmetic, VIADD, HFMA2, conversions, S2R and LDC have no such
    // field.
    if (uniform || (access && access->kind != Access::kAtomic) ||
        among(op,
              {kMov, kSel, 0x016, kShf, 0x020, 0x021, 0x023, 0x035, kViadd, 0x045, 0x119, kLdc})) {
      return false;
    }
    return op == kR2p || in.bits(81, 3) == number ||
           (in.bits(84, 3) == number && !among(op, {kLea, kLop3}));
  }
  // The comparisons and PLOP3 write predicates alone.
  if (uniform != (file == File::kUniform) || among(op, {0x00b, kIsetp, kPlop3, 0x02a, 0x08c}))
    return false;
  u32 count = 4;
  if (access) {
    count = access->destination == kZeroRegister ? 0 : (access->size + 3) / 4;
  } else if (op == kLdc || op == kUldc) {
    count = in.bits(73, 3) == 5 ? 2 : 1;
  } else if (among(op, {0x005, kImadWide, 0x028, 0x029, 0x02b, 0x0a5, 0x14e})) {
    count = 2;
  } else if (op < 0x037 || uniform || among(op, {0x045, 0x119})) {
    count = 1;
  }
  return number - in.destination() < count && in.destination() != kZeroRegister;
}

struct Lost {};

}  // namespace

/// Throws Lost where a value cannot be established.
class History::Evaluation {
 public:
  Evaluation(const History& history, const Now& now) : history_(history), now_(now) {}

  u32 value(u64 at, File file, u32 number) {
    static constexpr std::array<u32, 3> kConstant = {kZeroRegister, kZeroUniform, kTrue};
    if (number == kConstant[file]) return file == kPredicate ? 1 : 0;
    const auto key = std::tuple(at, file, number);
    if (const auto known = values_.find(key); known != values_.end()) return known->second;
    if (--budget_ < 0) throw Lost{};
    const Word kept = survives(at, file, number) ? now_.read_register(file, number) : Word();
    const u32 found = kept ? *kept : recompute(at, file, number);
    return values_[key] = found;
  }

  /// Follows the lane from `pc`, where it has been, to `to`. Returns the last instruction on the
  /// way, or nothing if the lane jumped over `to`.
  std::optional<u64> follow(u64 pc, u64 to) {
    if (!history_.branches_.complete()) throw Lost{};
    u64 last = pc;
    while (pc < to) {
      const Instruction in = fetch(last = pc);
      pc += kSize;
      if (in.flow() == Flow::kBranch && in.target(last) != pc) {
        if (in.target(last) <= last || !in.follows_guard()) throw Lost{};
        if (executed(last, in)) pc = in.target(last);
      } else if ((in.flow() == Flow::kExit || in.flow() == Flow::kReturn) && in.unconditional()) {
        throw Lost{};
      }
    }
    return pc == to ? std::optional(last) : std::nullopt;
  }

  bool executed(u64 at, const Instruction& in) { return predicate(at, in, 12) != 0; }

  Instruction fetch(u64 at) const {
    const std::optional<Instruction> in = history_.decode_(at);
    if (!in) throw Lost{};
    return *in;
  }

 private:
  u32 recompute(u64 at, File file, u32 number) {
    while (history_.can_recompute_ && at > history_.function_.low) {
      const Instruction in = fetch(at = previous(at));
      if (in.flow() == Flow::kCall || in.flow() == Flow::kIndirectCall) break;
      if (!may_write(in, file, number) || !executed(at, in)) continue;
      const u64 result = compute(at, in);
      if (file != kPredicate) return result >> (number - in.destination() == 1 ? 32 : 0);
      if (!among(in.operation(), {kIadd3, kLea, kLop3, kIsetp, kPlop3}) || in.bits(81, 3) != number)
        break;
      if (in.operation() == kIadd3 && in.bits(84, 3) != kTrue) break;
      return result >> 32 != 0 ? 1 : 0;
    }
    throw Lost{};
  }

  /// The instruction that the lane executed before the one at `at`.
  u64 previous(u64 at) {
    const std::optional<u64> branch = history_.branches_.last_to(at);
    if (!branch) return at - kSize;
    if (*branch >= at || --budget_ < 0) throw Lost{};
    const std::optional<u64> last = follow(history_.branches_.fork(at - kSize, at), at);
    if (!last) throw Lost{};
    return *last;
  }

  bool survives(u64 at, File file, u32 number) const {
    if (at > now_.pc || now_.pc >= history_.function_.high) return false;
    // The lane may have gone further on, and come back.
    const u64 farthest = history_.branches_.farthest(at, now_.pc);
    for (u64 pc = at; pc < farthest + (farthest > now_.pc ? kSize : 0); pc += kSize) {
      const Instruction in = fetch(pc);
      const Flow flow = in.flow();
      const bool within = flow == Flow::kBranch && in.target(pc) > at;
      if (flow != Flow::kNext && flow != Flow::kExit && flow != Flow::kBarrier && !within)
        return false;
      if (may_write(in, file, number)) return false;
    }
    return true;
  }

  u64 predicate(u64 at, const Instruction& in, unsigned field) {
    return (value(at, kPredicate, in.bits(field, 3)) != 0) != in.bit(field + 3) ? 1 : 0;
  }

  u32 constant(const Instruction& in, u32 extra) const {
    const Word word = now_.read_constant(in.bits(54, 5), in.bits(38, 16) + extra);
    if (!word) throw Lost{};
    return *word;
  }

  /// Operand b or c. Bits 32-63 hold one of them, as the form says; the other is register 64-71.
  u32 operand(u64 at, const Instruction& in, bool third, u32 word = 0) {
    const u32 form = in.form();
    const auto pair = [&](File file, u32 number, u32 zero) {
      return value(at, file, number == zero ? zero : number + word);
    };
    if (third != (form == 2 || form == 3 || form == 7)) {
      return pair(kGeneral, in.bits(64, 8), kZeroRegister);
    }
    if (form == 1) return pair(kGeneral, in.bits(32, 8), kZeroRegister);
    if (form == 6 || form == 7) return pair(kUniform, in.bits(32, 6), kZeroUniform);
    if (form == 3 || form == 5) return constant(in, 4 * word);
    if (word != 0) throw Lost{};
    return in.bits(32, 32);
  }

  /// The result, with a second word or a carry in the high half.
  u64 compute(u64 at, const Instruction& in) {
    const auto a = [&]() -> u64 { return value(at, kGeneral, in.a()); };
    const auto b = [&]() -> u64 { return operand(at, in, false); };
    const auto c = [&](u32 word = 0) -> u64 { return operand(at, in, true, word); };
    const bool extended = in.bit(74);
    const bool negated_b = in.form() != 4 && in.form() != 2 && in.bit(63);
    const auto signed_by = [&](bool negate, u64 word) {
      return negate ? (~word & 0xffff'ffff) + (extended ? 0 : 1) : word;
    };
    const auto carry = [&](unsigned field) { return extended ? predicate(at, in, field) : 0; };
    switch (in.operation()) {
      case kMov:
      case kUmov:
        return b();
      case kS2r:
      case kS2ur: {
        const auto found = now_.special.find(in.bits(72, 8));
        if (found == now_.special.end()) break;
        return found->second;
      }
      case kIsetp: {
        if (in.bit(72) || in.bits(74, 2) > 1) break;
        const auto number = [&](u64 word) {
          return in.bit(73) ? sign_extend(word, 32) : static_cast<i64>(word);
        };
        const i64 left = number(a());
        const i64 right = number(b());
        // Bits 76, 77 and 78 accept less, equal and greater.
        const u64 holds = in.bits(left < right ? 76 : (left == right ? 77 : 78), 1);
        return (in.bit(74) ? holds | predicate(at, in, 87) : holds & predicate(at, in, 87)) << 32;
      }
      case kPlop3: {
        if (in.bit(67)) break;
        const u64 table = in.bits(72, 5) << 3 | in.bits(64, 3);
        const u64 row =
            predicate(at, in, 87) << 2 | predicate(at, in, 77) << 1 | predicate(at, in, 68);
        return (table >> row & 1) << 32;
      }
      case kLop3: {
        if (in.bit(80) || predicate(at, in, 87) != 0) break;
        u32 result = 0;
        for (const u32 row : {0, 1, 2, 3, 4, 5, 6, 7}) {
          if (!in.bit(72 + row)) continue;
          result |= (row & 4 ? a() : ~a()) & (row & 2 ? b() : ~b()) & (row & 1 ? c() : ~c());
        }
        return u64{result != 0} << 32 | result;
      }
      case kUlea:
        if (in.form() != 1 || in.bits(72, 3) != 0 || in.bit(80) || negated_b) break;
        return static_cast<u32>((value(at, kUniform, in.bits(24, 6)) << in.bits(75, 5)) +
                                value(at, kUniform, in.bits(32, 6)));
      case kR2ur:
        return a();
      case kSel:
        return predicate(at, in, 87) != 0 ? a() : b();
      case kLdc:
      case kUldc: {
        const u32 index = in.operation() == kLdc ? a() : 0;
        if (in.bits(73, 3) < 4 || in.form() != 5) break;
        const u64 high = in.bits(73, 3) == 5 ? constant(in, index + 4) : 0;
        return high << 32 | constant(in, index);
      }
      case kViadd:
        if (in.bits(72, 16) != 0 || negated_b) break;
        return a() + b();
      case kIadd3:
        return signed_by(in.bit(72), a()) + signed_by(negated_b, b()) + signed_by(in.bit(75), c()) +
               carry(87) + carry(77);
      case kLea: {
        if (in.bit(72) || negated_b) break;
        const u64 shift = in.bits(75, 5);
        if (!in.bit(80)) return static_cast<u32>(a() << shift) + b();
        const u64 wide = in.bit(73) ? sign_extend(a(), 32) : c() << 32 | a();
        return (wide << shift >> 32) + b() + carry(87);
      }
      case kImad:
        if (in.bit(72) || negated_b) break;
        return static_cast<u32>(a() * b() + signed_by(in.bit(75), c()) + carry(87));
      case kImadWide:
      case kImadHigh: {
        if (in.bit(72) || in.bit(75) || negated_b || extended) break;
        const auto widen = [&](u64 word) -> u64 {
          return in.bit(73) ? sign_extend(word, 32) : word;
        };
        const u64 wide = widen(a()) * widen(b()) + (c(1) << 32 | c());
        return in.operation() == kImadHigh ? wide >> 32 : wide;
      }
      case kShf: {
        const u64 shift = b();
        if (shift > 31) break;
        const u64 wide = c() << 32 | a();
        u64 shifted = wide << shift;
        if (in.bit(76)) shifted = in.bit(73) ? wide >> shift : static_cast<i64>(wide) >> shift;
        return static_cast<u32>(in.bit(80) ? shifted >> 32 : shifted);
      }
      default:
        break;
    }
    throw Lost{};
  }

  const History& history_;
  const Now& now_;
  std::map<std::tuple<u64, File, u32>, u32> values_;
  int budget_ = 1000;
};

History::History(Decode decode, Range function, u32 architecture)
    : decode_(std::move(decode)),
      function_(function),
      branches_(decode_, function),
      can_recompute_(architecture >= 75 && architecture <= 90 && branches_.complete()) {}

bool History::straight(u64 from, u64 to) const {
  if (to < from || to >= function_.high) return false;
  for (u64 pc = from; pc < to; pc += kSize) {
    const std::optional<Instruction> in = decode_(pc);
    if (!in || branches_.last_to(pc + kSize)) return false;
    const bool falls = in->flow() == Flow::kBranch && in->target(pc) == pc + kSize;
    if (in->flow() != Flow::kNext && in->flow() != Flow::kBarrier && !falls) return false;
  }
  return true;
}

History::Word History::before(const Now& now, u64 at, File file, u32 number) const try {
  return Evaluation(*this, now).value(at, file, number);
} catch (const Lost&) {
  return {};
}

std::optional<bool> History::executed(const Now& now, u64 at) const try {
  Evaluation evaluation(*this, now);
  if (!straight(at, now.pc)) {
    // A lane that is behind may have looped back, or have yet to come.
    if (now.pc < at || now.pc >= function_.high) return {};
    if (!evaluation.follow(branches_.fork(at, branches_.farthest(at, now.pc)), at)) return false;
  }
  return evaluation.executed(at, evaluation.fetch(at));
} catch (const Lost&) {
  return {};
}

}  // namespace cudaext::sass
