#include "control/breakpoints.h"

#include "matchers.h"
#include "support/real_dumps.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

using Audience = Breakpoints::Audience;

/// Bytecode for `*(u32*)address == value`: const64, ref32, const8, equal, end.
Bytes holds(u64 address, u8 value) {
  Writer code;
  code.byte(0x25).put(__builtin_bswap64(address));
  return code.append(Bytes{0x19, 0x22, value, 0x13, 0x27}).bytes;
}
Bytes thread_is(u8 x) { return holds(host::kBuiltins, x); }

/// The 4 blocks of 256 threads of saxpy.cu, all stopped by a breakpoint at `kPc`.
class Hits : public testing::Test {
 protected:
  static constexpr u64 kPc = 0x1000;

  void SetUp() override { park_all(); }
  void park_all() {
    for (Warp warp : saxpy.dump.warps()) {
      warp.broken = true;
      warp.active = warp.valid;
      warp.pc.fill(kPc);
      breakpoints.park(warp);
    }
  }
  /// The global indices of the threads that gdb is offered, if it goes on from each.
  std::vector<u32> hits(Audience audience = Audience::kEveryone) {
    std::vector<u32> threads;
    while (threads.size() <= 1024) {
      const auto [hit, finished] = breakpoints.next_hit(saxpy.program, audience);
      if (!finished) continue;
      if (!hit) break;
      const Warp warp = saxpy.dump.warp(hit->warp).value();
      threads.push_back(warp.block.x * 256 + warp.first_thread + hit->lane);
      breakpoints.dismiss(*hit);
    }
    return threads;
  }

  RealDump saxpy{"saxpy"};
  Breakpoints breakpoints;
};

TEST_F(Hits, PlainBreakpointIsReportedOnceForEachHardwareStop) {
  EXPECT_THAT(hits(), IsEmpty());
  breakpoints.insert(kPc, {});
  EXPECT_THAT(hits(Audience::kConditional), IsEmpty());
  EXPECT_THAT(hits(), ElementsAre(0));
  breakpoints.release();
  park_all();
  EXPECT_THAT(hits(), ElementsAre(0));
}

TEST_F(Hits, EachLaneIsTestedOnceAndReportedIfItMeetsAnyCondition) {
  breakpoints.insert(kPc, {thread_is(5), thread_is(6)});
  EXPECT_THAT(hits(), ElementsAre(5, 6, 261, 262, 517, 518, 773, 774));
  EXPECT_EQ(breakpoints.tested(kPc), 1024U);
}

TEST_F(Hits, ChangedConditionIsPutToLanesThatFailedTheOldOne) {
  breakpoints.insert(kPc, {thread_is(200)});
  ASSERT_EQ(hits().size(), 4U);
  breakpoints.insert(kPc, {thread_is(1), thread_is(200)});
  EXPECT_THAT(hits(), ElementsAre(1, 257, 513, 769));
}

TEST_F(Hits, PluginsFilterTakesThePlaceOfGdbsBytecode) {
  breakpoints.insert(kPc, {thread_is(5)});
  breakpoints.set_user_sites({{kPc, {true, thread_is(7)}}});
  EXPECT_THAT(hits(), ElementsAre(7, 263, 519, 775));
}

TEST_F(Hits, ConditionThatOnlyGdbCanTestIsOfferedEveryLaneExceptInARangeStep) {
  breakpoints.insert(kPc, {});
  breakpoints.set_user_sites({{kPc, {.per_lane = true}}});
  EXPECT_THAT(hits(Audience::kTested), IsEmpty());
  EXPECT_EQ(hits().size(), 1024U);
}

TEST_F(Hits, ConditionThatCannotBeEvaluatedGoesToGdb) {
  breakpoints.insert(kPc, {holds(0, 1)});
  EXPECT_EQ(hits().size(), 1024U);
}

}  // namespace
}  // namespace cudaext::test
