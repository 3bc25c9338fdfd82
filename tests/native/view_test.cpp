#include "matchers.h"
#include "support/real_dumps.h"
#include "symbols/host_abi.h"
#include "view/lane_view.h"

namespace cudaext::test {
namespace {

template <typename T>
T read(LaneView& view, u64 address) {
  T value{};
  view.read(address, bytes_of(value));
  return value;
}

/// The guilty thread of call_fault.cu.
class View : public testing::Test {
 protected:
  RealDump crash{"call_fault"};
  LaneId lane = crash.lane(1, 9);
  Warp warp = crash.dump.warp(lane.warp).value();
  LaneView view{crash.program, warp, lane.lane, crash.program.shown_pc(warp, lane.lane)};
};

TEST_F(View, StackRunsFromTheFaultToTheKernel) {
  const std::vector<u64> pcs = view.stack().pcs();
  ASSERT_EQ(pcs.size(), 3U);
  EXPECT_EQ(view.register_value(host::remote::kPc), pcs[0]);
  EXPECT_EQ(crash.where(pcs[0]), "load:7");
  EXPECT_EQ(crash.where(pcs[1] - 1), "total:13");
  EXPECT_EQ(crash.where(pcs[2] - 1), "reduce:21");
}

TEST_F(View, FrameRecordsChainOutward) {
  EXPECT_EQ(view.register_value(host::remote::kFrameRecord), host::record_address(2));
  EXPECT_EQ(read<u64>(view, host::record_address(2)), view.stack().pcs()[1]);
  EXPECT_EQ(read<u64>(view, host::record_address(1)), view.stack().pcs()[2]);
  EXPECT_EQ(view.frame_at(host::record_address(0)), 2U);
  EXPECT_THROW(read<u64>(view, host::record_address(3)), Unavailable);
}

TEST_F(View, CallersLocalArrayLiesBetweenTheFrameBases) {
  const u64 end = read<u64>(view, host::record_address(2) + 8);
  std::vector<int> frame;
  for (u64 at = view.register_value(host::remote::kFrameBase).value(); at < end;
       at += sizeof(int)) {
    frame.push_back(read<int>(view, at));
  }
  const std::array window = {73, 74, 75};
  EXPECT_NE(std::search(frame.begin(), frame.end(), window.begin(), window.end()), frame.end());
}

TEST_F(View, BuiltinsGiveTheThreadsCoordinates) {
  EXPECT_EQ(read<Dim3>(view, host::kBuiltins), (Dim3{9, 0, 0}));
  EXPECT_EQ(read<Dim3>(view, host::kBuiltins + 16), (Dim3{1, 0, 0}));
  EXPECT_EQ(read<Dim3>(view, host::kBuiltins + 32), (Dim3{64, 1, 1}));
  EXPECT_EQ(read<Dim3>(view, host::kBuiltins + 48), (Dim3{2, 1, 1}));
  EXPECT_EQ(read<Dim3>(view, host::kBuiltins + 64), (Dim3{1, 0, 0}));
  EXPECT_EQ(read<Dim3>(view, host::kBuiltins + 80), (Dim3{1, 1, 1}));
  EXPECT_EQ(read<u32>(view, host::kBuiltins + 96), 32U);
}

TEST_F(View, ReachesParametersGlobalAndSharedMemory) {
  const auto parameters = crash.module().parameters(crash.function("reduce"));
  const u64 in = read<u64>(view, host::kParameters + parameters[0].offset);
  EXPECT_EQ(read<float>(view, in + 5 * sizeof(float)), 5.25);
  EXPECT_EQ(read<double>(view, host::kParameters + parameters[2].offset + 8), 1.5);
  // On sm_90 the driver keeps the first kilobyte of shared memory for itself.
  const u64 ids = view.register_value(host::remote::kSharedBase).value() + 1024;
  EXPECT_EQ(read<int>(view, ids + 9 * sizeof(int)), 730);
}

TEST_F(View, InventsNothingElse) {
  EXPECT_EQ(view.register_value(host::remote::kIntegerResult[0]), std::nullopt);
  EXPECT_THROW(read<u32>(view, 0), Unavailable);
  EXPECT_THROW(read<u32>(view, host::kResult), Unavailable);
  EXPECT_THROW(read<u32>(view, host::kBuiltins + 4096), Unavailable);
}

TEST(Program, ShowsAWaitingThreadAtItsBarrierAndNotPastIt) {
  RealDump hang("hang");
  const LaneId lane = hang.lane(2, 0);
  const Warp warp = hang.dump.warp(lane.warp).value();
  EXPECT_EQ(hang.program.block_of(warp).size(), 4U);
  EXPECT_TRUE(hang.program.waits_at_barrier(warp, lane.lane));
  EXPECT_EQ(hang.where(hang.program.shown_pc(warp, lane.lane)), "exchange:14");
  EXPECT_FALSE(hang.program.waits_at_barrier(hang.dump.warp(hang.lane(2, 32).warp).value(), 0));
}

}  // namespace
}  // namespace cudaext::test
