#include "debugged_program.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

using Cause = Stop::Cause;
// Offsets in tests/traces/replayed.cubin.
constexpr u64 kCall = 0x40, kStore = 0xe0, kPastBarrier = 0x100, kLoad = 0x120, kCallee = 0x1e0;

class Running : public DebuggedProgram {
 protected:
  LaneView& view() { return *target->focus().view(); }
  u32 thread() { return view().warp().first_thread + view().lane().lane; }
  std::optional<Stop> step(Range range = {}) {
    control().shown();
    control().step(range);
    return run();
  }
  void finish() {
    workspace.breakpoints.remove_all();
    control().proceed(0);
    EXPECT_FALSE(run());
    EXPECT_EQ(program->status(), 0);
  }
};

TEST(RunState, RefusesWhatItsTableLacks) {
  RunState state(RunState::kAttaching);
  EXPECT_THAT(complaint<std::logic_error>([&] { state.fire(RunState::kStep); }),
              HasSubstr("step when attaching"));
  for (const auto event : {RunState::kAttached, RunState::kContinue, RunState::kFault})
    state.fire(event);
  EXPECT_FALSE(state.moving());
  state.fire(RunState::kContinue);
  EXPECT_TRUE(state.is(RunState::kEnding));
}

TEST_F(Running, StepsIntoACallAndThenOverABarrier) {
  start();
  ASSERT_EQ(run_to(kCall).value().cause, Cause::kBreakpoint);
  workspace.breakpoints.remove_all();
  const u32 own = thread();
  EXPECT_EQ(step().value().cause, Cause::kStep);
  EXPECT_THAT(view().stack().pcs(), ElementsAre(entry + kCallee, entry + kCall + 16));
  step({entry + kCallee, entry + kCallee + 0x40});
  EXPECT_EQ(step({entry + kCall + 16, entry + kPastBarrier}).value().cause, Cause::kStep);
  EXPECT_EQ(view().pc(), entry + kPastBarrier);
  EXPECT_EQ(thread(), own);
  EXPECT_EQ(target->device().read_value<int>(view().lane(), Space::kShared, 0x400 + 4 * 95), 286);
  finish();
}

TEST_F(Running, AConditionPicksItsLane) {
  start();
  // threadIdx.x == 77, in gdb's bytecode.
  Bytes condition = {0x25};
  for (int shift = 56; shift >= 0; shift -= 8) condition.push_back(host::kBuiltins >> shift);
  condition.insert(condition.end(), {0x19, 0x22, 77, 0x13, 0x27});
  ASSERT_EQ(run_to(kStore, {condition}).value().cause, Cause::kBreakpoint);
  EXPECT_EQ(thread(), 77U);
  EXPECT_EQ(target->device().read_register(view().lane(), RegisterFile::kGeneral, 7), 232U);
  finish();
}

TEST_F(Running, AStepPastTheEndSaysSo) {
  start();
  run_to(kLoad);
  workspace.breakpoints.remove_all();
  EXPECT_EQ(step({entry + kLoad, entry + kCallee}).value().cause, Cause::kExited);
  finish();
}

TEST_F(Running, AFaultIsReportedUntilGdbHasItAndThenEndsTheProgram) {
  start(1L << 38);
  control().proceed(0);
  ASSERT_EQ(run().value().cause, Cause::kFault);
  EXPECT_EQ(thread(), 70U);
  control().retract();
  control().proceed(0);
  const Stop again = run().value();
  ASSERT_EQ(again.cause, Cause::kFault);
  control().proceed(again.signal);
  EXPECT_EQ(run().value().cause, Cause::kKilled);
  EXPECT_TRUE(control().hides_fault());
}

TEST_F(Running, AnInterruptKeepsAHitForTheNextResume) {
  start();
  run_to(kStore);
  const Stop hit{Cause::kBreakpoint, Stop::kTrap, view().lane()};
  control().repeat(hit);
  EXPECT_EQ(control().interrupt().cause, Cause::kNone);
  control().proceed(0);
  EXPECT_EQ(run().value().lane, hit.lane);
  finish();
}

}  // namespace
}  // namespace cudaext::test
