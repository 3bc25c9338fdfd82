#include "sass/history.h"

namespace cudaext::sass {

/// Throws Lost where a value cannot be established.
class History::Evaluation {
 public:
  Evaluation(const History& history, const Now& now) : history_(history), now_(now) {}

  u32 value(u64 at, File file, u32 number) {
    if (file == File::kGeneral && number == kZeroRegister) return 0;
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

  bool executed(u64 at, const Instruction& in) {
    InputsAt inputs(*this, at);
    return is_enabled(in, inputs);
  }

  Instruction fetch(u64 at) const {
    const std::optional<Instruction> in = history_.decode_(at);
    if (!in) throw Lost{};
    return *in;
  }

 private:
  /// The lane as it was just before one instruction.
  class InputsAt final : public Inputs {
   public:
    InputsAt(Evaluation& evaluation, u64 at) : evaluation_(evaluation), at_(at) {}
    u32 read(File file, u32 number) override { return evaluation_.value(at_, file, number); }
    u32 constant(u32 bank, u32 offset) override {
      const Word word = evaluation_.now_.read_constant(bank, offset);
      if (!word) throw Lost{};
      return *word;
    }
    u32 special(u32 number) override {
      const auto found = evaluation_.now_.special.find(number);
      if (found == evaluation_.now_.special.end()) throw Lost{};
      return found->second;
    }

   private:
    Evaluation& evaluation_;
    u64 at_;
  };

  u32 recompute(u64 at, File file, u32 number) {
    while (history_.branches_.complete() && at > history_.function_.low) {
      const Instruction in = fetch(at = previous(at));
      if (in.is_call()) break;
      if (!may_write(in, file, number) || !executed(at, in)) continue;
      InputsAt inputs(*this, at);
      return result(in, file, number, inputs);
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

  const History& history_;
  const Now& now_;
  std::map<std::tuple<u64, File, u32>, u32> values_;
  int budget_ = 1000;
};

History::History(Decode decode, Range function)
    : decode_(std::move(decode)), function_(function), branches_(decode_, function) {}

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
