#include "sass/reach.h"

#include "matchers.h"
#include "sass/poll_loop.h"

namespace cudaext::test {
namespace {

using testing::Optional;

/// An sm_75 instruction. A branch or call leads to the instruction with index `target`.
struct Line {
  u64 low;
  std::optional<u64> target;
};
constexpr Line kNop{0x7918}, kExit{0x794d}, kReturn{0x7950}, kBarrier{0x7b1d}, kCallPointer{0x7343};
constexpr Line jump(u64 target) { return {0x7947, target}; }
constexpr Line jump_if(u64 target) { return {0x0947, target}; }
constexpr Line call(u64 target) { return {0x7944, target}; }

/// The lines as code at address 0, so that line n is at 0x10 * n.
sass::Decode assemble(const std::vector<Line>& lines) {
  return [lines](u64 pc) -> std::optional<sass::Instruction> {
    if (pc / 16 >= lines.size()) return {};
    const Line& line = lines[pc / 16];
    const u64 distance = line.target ? *line.target * 16 - (pc + 16) : 0;
    const Bytes bytes =
        Writer().put(line.low | distance << 32).put(0x380'0000 | (distance >> 32 & 0x3'ffff)).bytes;
    Reader code(bytes, "the code");
    return sass::Instruction(code, 75);
  };
}

std::optional<std::set<u64>> frontier(const std::vector<Line>& lines,
                                      const std::set<u64>& stops = {}) {
  return sass::frontier(assemble(lines), 0, [&](u64 pc) { return stops.contains(pc); });
}

TEST(Spins, BeginAtTheHeadOfALoopThatHasNoBarrier) {
  const sass::Decode spin = assemble({kBarrier, kNop, kNop, jump_if(1), kExit});
  EXPECT_TRUE(sass::may_spin_from(spin, 0x10));
  EXPECT_FALSE(sass::may_spin_from(spin, 0x20));
  EXPECT_FALSE(sass::may_spin_from(assemble({kBarrier, kNop, kBarrier, jump_if(1), kExit}), 0x10));
  EXPECT_FALSE(sass::may_spin_from(assemble({kNop, kBarrier, kNop, jump_if(0), kExit}), 0x20));
}

TEST(Frontier, StraightCodeRunsToTheFirstStop) {
  EXPECT_THAT(frontier({kNop, kNop, kNop, kNop, kExit}, {0, 0x20, 0x30}),
              Optional(ElementsAre(0x20)));
}

TEST(Frontier, FollowsBothArmsOfAConditionalBranchOnly) {
  EXPECT_THAT(frontier({jump_if(3), kNop, kExit, kNop, kReturn}),
              Optional(ElementsAre(0x20, 0x40)));
  EXPECT_THAT(frontier({jump(3), kNop, kExit, kNop, kReturn}), Optional(ElementsAre(0x40)));
}

TEST(Frontier, StopsBeforeAnythingThatCouldWait) {
  for (const Line& waits : {jump_if(0), jump(1), kBarrier, kCallPointer, call(99)}) {
    EXPECT_THAT(frontier({kNop, waits, kNop, kExit}), Optional(ElementsAre(0x10)));
  }
}

TEST(Frontier, PassesThroughACalleeUnlessItHoldsAStop) {
  const std::vector<Line> lines = {call(3), kNop, kExit, kNop, kReturn};
  EXPECT_THAT(frontier(lines), Optional(ElementsAre(0x20)));
  EXPECT_THAT(frontier(lines, {0x30}), Optional(Contains(0x30)));
}

TEST(Frontier, PassesOnlyTheBackwardBranchesOfTheLoopThatItIsGiven) {
  const sass::Decode nested = assemble({kNop, kNop, jump_if(1), jump_if(0), kExit});
  const auto never = [](u64) { return false; };
  EXPECT_THAT(sass::frontier(nested, 0x20, never, {{0x10, 0x30}}), Optional(ElementsAre(0x30)));
  EXPECT_THAT(sass::frontier(nested, 0x30, never, {{0, 0x40}}), Optional(ElementsAre(0x40)));
}

TEST(Frontier, StopsAtARecursiveCall) {
  EXPECT_THAT(frontier({call(2), kExit, kNop, call(2), kReturn}), Optional(Contains(0x30)));
}

TEST(Frontier, IsUnknownFromAnInstructionWithUnknownSuccessors) {
  for (const Line& first : {kReturn, kExit, kBarrier, kCallPointer}) {
    EXPECT_EQ(frontier({first, kNop, kExit}), std::nullopt);
  }
  EXPECT_EQ(frontier({}), std::nullopt);
}

TEST(Exits, AreOutwardBranchesCallsAndTheFallThrough) {
  const auto code =
      assemble({jump_if(2), jump_if(6), call(7), kBarrier, kNop, kNop, kExit, kReturn});
  EXPECT_THAT(sass::exits(code, {0, 0x40}), ElementsAre(0x20, 0x40, 0x60));
}

}  // namespace
}  // namespace cudaext::test
