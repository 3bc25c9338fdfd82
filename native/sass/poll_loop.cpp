#include "sass/poll_loop.h"

#include "sass/operations.h"

namespace cudaext::sass {
namespace {

constexpr u64 kLongestLoop = 64 * kSize;

std::optional<Range> loop_around(const Decode& decode, u64 pc) {
  for (u64 at = pc; at < pc + kLongestLoop; at += kSize) {
    const auto in = decode(at);
    if (!in) break;
    if (in->flow() != Flow::kBranch || in->target(at) > pc) continue;
    if (at - in->target(at) > kLongestLoop) break;
    return Range{in->target(at), at + kSize};
  }
  return {};
}

/// Unoptimised code is full of `MOV R0, R0`.
bool changes(const Instruction& in, File file, u32 number) {
  const bool idle = in.operation() == kMov && in.form() == 1 && in.bits(16, 8) == in.bits(32, 8);
  return !idle && may_write(in, file, number);
}

}  // namespace

bool may_spin_from(const Decode& decode, u64 pc) {
  const std::optional<Range> loop = loop_around(decode, pc);
  if (!loop || loop->low != pc) return false;
  for (u64 at = pc; at < loop->high; at += kSize) {
    const auto in = decode(at);
    if (in && in->flow() == Flow::kBarrier) return false;
  }
  return true;
}

/// The registers before one instruction of any turn. Unoptimised code makes the poll's operands
/// afresh in each turn, and then reuses their registers.
class PollLoop::Turn final : public Inputs {
 public:
  Turn(const PollLoop& loop, size_t place, const Read& now, int& budget)
      : loop_(loop), place_(place), now_(now), budget_(budget) {}

  u32 read(File file, u32 number) override {
    if (file == File::kGeneral && number == kZeroRegister) return 0;
    if (--budget_ < 0) throw Lost{};
    const auto writes = [&](const Instruction& in) { return changes(in, file, number); };
    if (std::ranges::none_of(loop_.code_, writes)) return now_(file, number);
    for (size_t at = place_; at-- > loop_.straight_;) {
      const Instruction& in = loop_.code_[at];
      if (!writes(in)) continue;
      if (in.guarded()) break;
      Turn earlier(loop_, at, now_, budget_);
      return result(in, file, number, earlier);
    }
    throw Lost{};
  }
  u32 constant(u32 /*bank*/, u32 /*offset*/) override { throw Lost{}; }
  u32 special(u32 /*number*/) override { throw Lost{}; }

 private:
  const PollLoop& loop_;
  size_t place_;
  const Read& now_;
  int& budget_;
};

std::optional<PollLoop> PollLoop::at(const Decode& decode, u64 pc) {
  // The hardware suspends a thread just past its poll, and its program may sleep between two.
  for (const u64 near : {pc - kSize, pc}) {
    const auto in = decode(near);
    if (const auto poll = in && !in->guarded() ? mbarrier_poll(*in) : std::nullopt) {
      PollLoop found;
      found.poll_ = *poll;
      return found;
    }
  }
  const std::optional<Range> loop = loop_around(decode, pc);
  return loop ? of(decode, *loop) : std::nullopt;
}

std::optional<PollLoop> PollLoop::of(const Decode& decode, Range loop) {
  PollLoop found;
  std::vector<size_t> polls, joins;
  for (u64 at = loop.low; at < loop.high; at += kSize) {
    const auto in = decode(at);
    if (!in || (in->flow() != Flow::kNext && in->flow() != Flow::kBranch)) return {};
    if (in->memory_access() || block_barrier(*in) || may_signal_mbarrier(*in)) return {};
    if (const std::optional<Poll> poll = mbarrier_poll(*in)) {
      if (!polls.empty() && found.poll_ != *poll) return {};
      found.poll_ = *poll;
      polls.push_back(found.code_.size());
    }
    if (in->flow() == Flow::kBranch && in->target(at) >= loop.low)
      joins.push_back((in->target(at) - loop.low) / kSize);
    found.code_.push_back(*in);
  }
  if (polls.empty()) return {};
  found.place_ = polls.front();
  // Several polls test the same thing if nothing comes between them, or else if the whole loop
  // leaves their operands alone.
  const Poll& poll = found.poll_;
  for (size_t at = polls.front(); at < polls.back(); ++at) {
    const Instruction& in = found.code_[at];
    if (changes(in, File::kGeneral, poll.base) || changes(in, File::kGeneral, poll.phase) ||
        (poll.uniform && changes(in, File::kUniform, *poll.uniform)) ||
        std::ranges::count(joins, at + 1) != 0) {
      joins.push_back(found.place_);
    }
  }
  for (const size_t join : joins) {
    if (join <= found.place_) found.straight_ = std::max(found.straight_, join);
  }
  return found;
}

std::optional<PollLoop::Operands> PollLoop::operands(const Read& read) const try {
  int budget = 256;
  Turn turn(*this, place_, read, budget);
  const u32 uniform = poll_.uniform ? turn.read(File::kUniform, *poll_.uniform) : 0;
  return Operands{static_cast<u32>(turn.read(File::kGeneral, poll_.base) + uniform + poll_.offset),
                  turn.read(File::kGeneral, poll_.phase) >> 31 != 0};
} catch (const Lost&) {
  return {};
}

}  // namespace cudaext::sass
