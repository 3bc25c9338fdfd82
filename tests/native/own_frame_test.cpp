#include "sass/own_frame.h"

#include "matchers.h"

namespace cudaext::test {
namespace {

using Line = std::array<u64, 2>;
using Code = std::vector<Line>;

// sm_86 instructions, without their scheduling bits.
constexpr Line kLow{0x0800'0110'7a10, 0x7f1'e0ff};          // IADD3 R16, P0, R1, c[0][0x20], RZ
constexpr Line kHigh{0x0900'ff11'7a10, 0x7f'e4ff};          // IADD3.X R17, RZ, c[0][0x24], RZ, P0
constexpr Line kStore{0x1000'7385, 0x10'e900};              // ST.E [R16], R0
constexpr Line kCopyLow{0x10'0004'7202, 0xf00};             // MOV R4, R16
constexpr Line kCopyHigh{0x11'0005'7202, 0xf00};            // MOV R5, R17
constexpr Line kStoreCopy{0x0400'7385, 0x10'e900};          // ST.E [R4], R0
constexpr Line kParameter{0x5900'0011'7a02, 0xf00};         // MOV R17, c[0][0x164]
constexpr Line kParameterIf{0x5900'0011'1a02, 0xf00};       // @P1 MOV R17, c[0][0x164]
constexpr Line kWindowIf{0x0900'0011'1a02, 0xf00};          // @P1 MOV R17, c[0][0x24]
constexpr Line kSkipIf{0x10'0000'1947, 0x380'0000};         // @P1 BRA, over one line
constexpr Line kBackIf{0xffff'ffd0'0000'1947, 0x383'ffff};  // @P1 BRA, to two lines before
constexpr Line kCall{0x7943, 0x3c0'0000};                   // CALL.ABS
constexpr Line kSubroutine{0x7944, 0x3c0'0000};             // CALL.REL
constexpr Line kIndirect{0x0200'7949, 0x380'0000};          // BRX R2
constexpr Line kUnknown{0x723c, 0};                         // HMMA

/// How many accesses are found in `body`, which begins with the frame's address in R16:R17.
size_t found(const Code& body) {
  Writer bytes;
  bytes.put(kLow).put(kHigh);
  for (const Line& line : body) bytes.put(line);
  std::vector<sass::Instruction> code;
  for (Reader in(bytes.bytes, "the code"); !in.done();) code.emplace_back(in, 86);
  return sass::own_frame_accesses(code, *arch::driver_bank(86)).size();
}

TEST(OwnFrame, FollowsTheFramesAddressThroughCopiesBranchesAndCalls) {
  EXPECT_EQ(found({kStore, kCopyLow, kCopyHigh, kStoreCopy}), 2);
  EXPECT_EQ(found({kSkipIf, kCopyLow, kStore}), 1);
  EXPECT_EQ(found({kStore, kCopyLow, kBackIf}), 1);
  EXPECT_EQ(found({kCall, kStore}), 1);
}

TEST(OwnFrame, LeavesOutAnAddressThatAnyPathChanges) {
  EXPECT_EQ(found({kParameter, kStore}), 0);
  EXPECT_EQ(found({kParameterIf, kStore}), 0);
  EXPECT_EQ(found({kParameter, kWindowIf, kStore}), 0);
  EXPECT_EQ(found({kSkipIf, kParameter, kStore}), 0);
  EXPECT_EQ(found({kStore, kParameter, kBackIf}), 0);
  EXPECT_EQ(found({kCopyLow, kCopyHigh, kCall, kStoreCopy}), 0);
}

TEST(OwnFrame, ClaimsNothingOfCodeThatItCannotFollow) {
  EXPECT_EQ(found({kUnknown, kStore}), 0);
  EXPECT_EQ(found({kStore, kIndirect}), 0);
  EXPECT_EQ(found({kStore, kSubroutine}), 0);
}

}  // namespace
}  // namespace cudaext::test
