#include "device/bulk_state.h"
#include "matchers.h"
#include "support/made_inputs.h"

namespace cudaext::test {
namespace {

TEST(Dim3, FlattensWithXFastestAndBack) {
  const Dim3 shape{4, 3, 2};
  EXPECT_EQ(shape.flatten({1, 2, 1}), 21U);
  for (u64 index = 0; index < shape.volume(); ++index) {
    EXPECT_EQ(shape.flatten(shape.unflatten(index)), index);
  }
}

TEST(Dim3, LargestGridDoesNotOverflow) {
  const Dim3 shape{0x7fff'ffff, 65535, 65535};
  const Dim3 last{shape.x - 1, shape.y - 1, shape.z - 1};
  EXPECT_EQ(shape.flatten(last), shape.volume() - 1);
  EXPECT_EQ(shape.unflatten(shape.volume() - 1), last);
}

TEST(Warp, LeaderIsTheFirstActiveLaneOrElseTheFirstValid) {
  EXPECT_EQ((Warp{.valid = 0b1110, .active = 0b1000}.leader()), 3U);
  EXPECT_EQ((Warp{.valid = 0b1110}.leader()), 1U);
  EXPECT_FALSE(Warp{.valid = ~0U}.has(32));
}

std::vector<Warp> decode(ByteSpan reply, const CUDBGDeviceInfoSizes& sizes = bulk_sizes()) {
  std::vector<Warp> warps;
  const auto block_size = [](i64) { return Dim3{128, 1, 1}; };
  decode_bulk_state(reply, sizes, {.index = 1, .sms = 64}, block_size, warps);
  return warps;
}

std::vector<Warp> two_warps() {
  return {
      {.id = {1, 2, 63},
       .grid = 5,
       .block = {1, 2, 3},
       .first_thread = 64,
       .valid = 0b101,
       .active = 0b100,
       .broken = true,
       .pc = {0x100, 0, 0x200}},
      {.id = {1, 40, 0}, .grid = 6, .valid = 1, .exception = 14, .error_pc = 0x2f0, .pc = {0x300}}};
}

TEST(BulkState, PlacesWarpsAndLanesByTheirMasks) {
  const std::vector<Warp> warps = decode(bulk_reply(two_warps()));
  ASSERT_EQ(warps.size(), 2U);
  EXPECT_EQ(warps[0].id, (WarpId{1, 2, 63}));
  EXPECT_EQ(warps[0].block, (Dim3{1, 2, 3}));
  EXPECT_EQ(warps[0].first_thread, 64U);
  EXPECT_EQ(warps[0].pc[warps[0].leader()], 0x200U);
  EXPECT_TRUE(warps[0].broken);
  EXPECT_FALSE(warps[0].error_pc);
  EXPECT_EQ(warps[1].id, (WarpId{1, 40, 0}));
  EXPECT_EQ(warps[1].exception, 14U);
  EXPECT_EQ(warps[1].error_pc, 0x2f0U);
  EXPECT_FALSE(warps[1].broken);
}

TEST(BulkState, SkipsWhatANewerDriverAddsToItsRecords) {
  CUDBGDeviceInfoSizes sizes = bulk_sizes();
  sizes.warpInfoSize += 12;
  sizes.laneInfoSize += 4;
  EXPECT_EQ(decode(bulk_reply(two_warps(), sizes), sizes).at(1).pc[0], 0x300U);
}

TEST(BulkState, LeavesOutAWarpWhoseLanesHaveAllExited) {
  EXPECT_THAT(decode(bulk_reply({{.id = {1, 0, 0}, .valid = 0}})), IsEmpty());
}

TEST(BulkState, RefusesAReplyOfAnyOtherLength) {
  Bytes reply = bulk_reply(two_warps());
  for (size_t size = 0; size < reply.size(); ++size) {
    EXPECT_THROW(decode(ByteSpan(reply).first(size)), FormatError) << size;
  }
  reply.push_back(0);
  EXPECT_THROW(decode(reply), FormatError);
}

}  // namespace
}  // namespace cudaext::test
