#include <cudadebugger.h>

#include "matchers.h"
#include "query/fault.h"
#include "query/scan.h"
#include "query/waits.h"
#include "support/real_dumps.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

using Certainty = Fault::Certainty;
constexpr Range kAllWarps = {0, ~u64{0}};

std::optional<Fault> fault_in(RealDump& opened) {
  return find_fault(opened.program, [](const Warp&) { return false; });
}

struct Crash {
  const char* dump;
  const char* name;
  u32 thread;  ///< Of block 1.
  const char* where;
  const char* detail = "";
};

void PrintTo(const Crash& crash, std::ostream* out) { *out << crash.dump; }

class RealFault : public testing::TestWithParam<Crash> {};

TEST_P(RealFault, IsTracedToTheGuiltyThreadAndLine) {
  const Crash& expected = GetParam();
  RealDump crash(expected.dump);
  const Fault fault = fault_in(crash).value();
  EXPECT_EQ(fault.name, expected.name);
  EXPECT_EQ(fault.lane, crash.lane(1, expected.thread)) << "lane " << fault.lane.lane;
  EXPECT_LE(fault.certainty, Certainty::kLikely);
  EXPECT_THAT(crash.where(fault.pc.value()), HasSubstr(expected.where));
  EXPECT_THAT(testing::PrintToString(fault.details), HasSubstr(expected.detail));
}

INSTANTIATE_TEST_SUITE_P(
    Dumps, RealFault,
    testing::ValuesIn(std::vector<Crash>{
        {"call_fault", "Illegal address", 9, "load:7", "4-byte load from global"},
        {"inline_fault", "Illegal address", 13, "get:4", "is not mapped"},
        {"jit_triton", "Illegal address", 72, ":11"},
        {"faults-global-store", "Illegal address", 5, "global_store:7", "store to global"},
        {"faults-global-atomic", "Illegal address", 5, "Add"},
        {"faults-global-misaligned", "Misaligned address", 5, ":12", "not a multiple of 4"},
        {"faults-shared-range", "Out-of-range address", 5, ":20", "outside the block's shared"},
        {"faults-lambda", "Illegal address", 5, "operator():54"},
        {"faults-trap", "Trap instruction", 5, "traps:43"},
        {"faults-trap-G", "Trap instruction", 5, "trap"},
        {"faults-assert", "Assertion failed", 5, "asserts:40", "value is too big"},
        {"faults-assert-G", "Assertion failed", 5, "", "value is too big"},
        {"faults-overflow", "Stack overflow", 5, "descend", "calls deep"},
        {"faults-overflow-G", "Stack overflow", 5, "descend", "calls deep"},
    }));

TEST(Fault, AddressIsTheOneThatTheSourceComputes) {
  RealDump crash("call_fault");
  const Fault fault = fault_in(crash).value();
  const Parameter in = crash.module().parameters(crash.function("reduce"))[0];
  const u64 base = crash.dump.read_value<u64>(fault.lane, Space::kParameter, in.offset);
  EXPECT_EQ(fault.address, base + (u64{1} << 38) * sizeof(float));
  EXPECT_EQ(fault.certainty, Certainty::kCertain);
}

TEST(Fault, SaysWhetherTheAddressedBlockOfTheClusterHasExited) {
  RealDump crash("cluster");
  const auto details = [&] { return testing::PrintToString(fault_in(crash).value().details); };
  EXPECT_THAT(details(), HasSubstr("block (2,0,0); that block has not exited"));

  // No dump of this fault has been taken, so this one is made into it.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  auto& warps = const_cast<std::vector<Warp>&>(crash.dump.warps());
  for (Warp& warp : warps) {
    if (warp.exception != 0) warp.exception = CUDBG_EXCEPTION_CLUSTER_BLOCK_NOT_PRESENT;
  }
  EXPECT_EQ(fault_in(crash).value().certainty, Certainty::kWarp);
  for (Warp& warp : warps) {
    if (warp.block.x == 2) warp.block.x = 1;
  }
  EXPECT_THAT(details(),
              HasSubstr("is in the shared memory of block (2,0,0); that block has exited"));
}

// Here the register that the address was relative to has been overwritten, in every lane.
TEST(Fault, BlamesTheWholeWarpRatherThanAnInnocentThread) {
  RealDump crash("faults-shared-misaligned");
  const Fault fault = fault_in(crash).value();
  const LaneId guilty = crash.lane(1, 5);
  EXPECT_EQ(fault.name, "Misaligned address");
  EXPECT_EQ(crash.where(fault.pc.value()), "shared_misaligned:26");
  EXPECT_EQ(fault.lane.warp, guilty.warp);
  EXPECT_TRUE(fault.certainty == Certainty::kWarp || fault.lane == guilty);
}

TEST(Fault, IsNotFoundInAHangOrAtABreakpoint) {
  for (const char* name : {"hang", "saxpy"}) {
    RealDump opened(name);
    EXPECT_FALSE(fault_in(opened)) << name;
  }
}

TEST(Scan, SplitsAHangIntoSpinnersAndWaiters) {
  RealDump hang("hang");
  std::map<u64, u32> by_barrier;
  for (const cudaext::Run& run : scan(hang.program, {}, kAllWarps, ask_stack(hang.program))) {
    EXPECT_EQ(run.block, 2U);
    by_barrier[Reader(run.answer.value(), "the answer").get<u64>()] += run.last - run.first + 1;
  }
  EXPECT_THAT(by_barrier, ElementsAre(testing::Pair(0, 32), testing::Pair(Wait::kBlock, 96)));
}

/// The runs as "block:first-last".
std::vector<std::string> spans(const std::vector<cudaext::Run>& runs) {
  std::vector<std::string> result;
  result.reserve(runs.size());
  for (const cudaext::Run& run : runs) {
    result.push_back(std::to_string(run.block) + ":" + std::to_string(run.first) + "-" +
                     std::to_string(run.last));
  }
  return result;
}

TEST(Scan, MergesEqualAnswersWithinEachBlockThatTheFilterSelects) {
  RealDump saxpy("saxpy");
  const auto select = [&](const Filter& filter, Range part = kAllWarps) {
    return spans(scan(saxpy.program, filter, part, [](const Warp&, u32) { return Bytes{1}; }));
  };
  EXPECT_THAT(select({}), ElementsAre("0:0-255", "1:0-255", "2:0-255", "3:0-255"));
  EXPECT_THAT(select({}, {7, 9}), ElementsAre("0:224-255", "1:0-31"));
  EXPECT_THAT(select({.block = Dim3{3}, .thread = Dim3{200}}), ElementsAre("3:200-200"));
  EXPECT_THAT(select({.thread = Dim3{256}}), IsEmpty());
  EXPECT_THAT(select({.device = 1}), IsEmpty());
}

TEST(Scan, RunsAProbeInEachThreadAtItsPc) {
  RealDump saxpy("saxpy");
  const LaneId lane = saxpy.lane(3, 200);
  const u64 pc = saxpy.program.shown_pc(saxpy.dump.warp(lane.warp).value(), lane.lane);
  // const64 &threadIdx.x; ref32; const8 200; equal; end
  Writer code;
  code.byte(0x25)
      .put(__builtin_bswap64(host::kBuiltins))
      .append(Bytes{0x19, 0x22, 200, 0x13, 0x27});
  const auto ask = [&](u64 at) {
    const Filter filter{.sm = lane.warp.sm, .warp = lane.warp.slot};
    return scan(saxpy.program, filter, kAllWarps, ask_value(saxpy.program, {{at, {code.bytes}}}));
  };
  EXPECT_THAT(spans(ask(pc)), ElementsAre("3:192-199", "3:200-200", "3:201-223"));
  EXPECT_EQ(ask(pc)[1].answer, Writer().put(u64{1}).bytes);
  EXPECT_EQ(ask(pc + 16).at(0).answer, std::nullopt);
}

}  // namespace
}  // namespace cudaext::test
