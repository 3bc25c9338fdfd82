#include "sass/history.h"

#include "matchers.h"

namespace cudaext::test {
namespace {

using sass::History;
using Code = std::vector<std::array<u64, 2>>;
using Line = Code::value_type;

// sm_86 instructions, without their scheduling bits.
constexpr Line kNop{0x7918, 0};
constexpr Line kThread{0x7919, 0x2100};                   // S2R R0, SR_TID.X
constexpr Line kPointer{0x8400'ff02'7b82, 0xa00};         // LDC.64 R2, c[0][0x210]
constexpr Line kIndex{0x4'0002'7825, 0x78e'0202};         // IMAD.WIDE R2, R0, 4, R2
constexpr Line kAddLow{0x20'0402'7810, 0x7f1'e0ff};       // IADD3 R2, P0, R4, 0x20, RZ
constexpr Line kAddHigh{0x5'ff03'7210, 0x7f'e4ff};        // IADD3.X R3, RZ, R5, RZ, P0, !PT
constexpr Line kLoad{0x4'0202'7981, 0xc1e'1b00};          // LDG.E.64 R2, [R2.64]
constexpr Line kCompare{0x10'0000'780c, 0x3f0'6270};      // ISETP.GE.AND P0, PT, R0, 16, PT
constexpr Line kSeven{0x7'0002'7802, 0xf00};              // MOV R2, 7
constexpr Line kNine{0x9'0002'7802, 0xf00};               // MOV R2, 9
constexpr Line kNineIf{0x9'0002'0802, 0xf00};             // @P0 MOV R2, 9
constexpr Line kSkipIf{0x10'0000'0947, 0x380'0000};       // @P0 BRA over the next
constexpr Line kBack{0xffff'ffd0'0000'7947, 0x383'ffff};  // BRA to two before
constexpr Line kCall{0x100'0000'7944, 0x3c0'0000};        // CALL.REL.NOINC

/// Thread 3, which has run all of `code`. Its first parameter is 0x7f'0000'1000.
struct Lane {
  History history() const {
    const auto decode = [this](u64 pc) {
      const Bytes bytes = Writer().put(pc / 16 < code.size() ? code[pc / 16] : kNop).bytes;
      Reader reader(bytes, "the code");
      return std::optional(sass::Instruction(reader, architecture));
    };
    return {decode, {0, 16 * (code.size() + 1)}};
  }
  History::Now now() const {
    const auto read_register = [this](sass::File file, u32 number) -> History::Word {
      if (file != sass::File::kGeneral || !registers.contains(number)) return {};
      return registers.at(number);
    };
    const auto read_constant = [](u32 bank, u32 offset) -> History::Word {
      if (bank != 0 || (offset != 0x210 && offset != 0x214)) return {};
      return offset == 0x210 ? 0x1000 : 0x7f;
    };
    return {16 * code.size(), read_register, read_constant, {{0x21, 3}}};
  }
  History::Word before_last(u32 number) const {
    return history().before(now(), 16 * (code.size() - 1), sass::File::kGeneral, number);
  }

  Code code;
  std::map<u32, u32> registers = {{2, 0xbad}, {3, 0xbad}};
  u32 architecture = 86;
};

TEST(History, RegisterThatNothingHasWrittenSinceIsRead) {
  EXPECT_EQ((Lane{{kSeven, kNop}, {{2, 42}}}.before_last(2)), 42U);
}

TEST(History, RegisterSurvivesTheFenceInWhichAStoreFaults) {
  constexpr Line kMembar{0x7992, 0x5000};
  constexpr Line kErrbar{0x79ab, 0};
  const Lane lane{{kNop, kMembar, kErrbar}, {{2, 42}}};
  EXPECT_EQ(lane.history().before(lane.now(), 0, sass::File::kGeneral, 2), 42U);
}

TEST(History, UniformRegisterThatWasOverwrittenIsNotRead) {
  constexpr Line kCopy{0xa04'73c2, 0xe'0000};  // R2UR UR4, R10
  constexpr Line kReduce{0x204'73c4, 0xc000};  // REDUX.SUM UR4, R2
  for (const Line& line : {kNop, kCopy, kReduce}) {
    const Lane lane{{line}};
    History::Now now = lane.now();
    now.read_register = [](sass::File, u32) { return 42U; };
    EXPECT_EQ(lane.history().before(now, 0, sass::File::kUniform, 4).has_value(), line == kNop);
  }
}

TEST(History, RegisterThatADetourMayHaveWrittenIsNotRead) {
  const Lane lane{{kSeven, kNop, kSkipIf, kNop, kNine, kBack}, {{2, 9}}};
  History::Now now = lane.now();
  now.pc = 3 * 16;
  EXPECT_EQ(lane.history().before(now, 16, sass::File::kGeneral, 2), 7U);
}

TEST(History, AddressThatALoadOverwroteIsComputedAgain) {
  const Lane lane{{kThread, kPointer, kIndex, kLoad}};
  EXPECT_EQ(lane.before_last(2), 0x100cU);
  EXPECT_EQ(lane.before_last(3), 0x7fU);
}

TEST(History, MaskAndDivisionByAConstantAreComputedAgain) {
  constexpr Line kMask{0xffff'fff8'0002'7812, 0x78e'c0ff};   // LOP3.LUT R2, R0, ~7, RZ, 0xc0, !PT
  constexpr Line kThird{0x5555'5556'0002'7827, 0x78e'02ff};  // IMAD.HI R2, R0, 0x55555556, RZ
  EXPECT_EQ((Lane{{kMask, kLoad}, {{0, 43}}}.before_last(2)), 40U);
  EXPECT_EQ((Lane{{kThird, kLoad}, {{0, 43}}}.before_last(2)), 14U);
}

TEST(History, RegisterSurvivesALoopThatLeavesItAlone) {
  const Lane lane{{kNop, kNop, kNop, kBack}, {{2, 42}}};
  History::Now now = lane.now();
  now.pc = 2 * 16;
  EXPECT_EQ(lane.history().before(now, 0, sass::File::kGeneral, 2), 42U);
}

TEST(History, CarryReachesTheHighWord) {
  const Code code = {kAddLow, kAddHigh, kLoad};
  EXPECT_EQ((Lane{code, {{4, 0xffff'fff0}, {5, 1}}}.before_last(2)), 0x10U);
  EXPECT_EQ((Lane{code, {{4, 0xffff'fff0}, {5, 1}}}.before_last(3)), 2U);
  EXPECT_EQ((Lane{code, {{4, 0xffff'ff00}, {5, 1}}}.before_last(3)), 1U);
}

TEST(History, GuardedWriteCountsOnlyWhereItsGuardHeld) {
  for (const auto& [r0, taken] : {std::pair{16, true}, {15, false}, {-1, false}}) {
    const Lane lane{{kCompare, kSeven, kNineIf, kLoad}, {{0, r0}}};
    EXPECT_EQ(lane.history().executed(lane.now(), 0x20), taken) << r0;
    EXPECT_EQ(lane.before_last(2), taken ? 9U : 7U) << r0;
  }
}

TEST(History, EachLaneIsFollowedThroughABranch) {
  constexpr Line kNot{0x781c, 0x70'e170};  // PLOP3.LUT P0, PT, P0, PT, PT, 0x8, 0x0
  for (const auto& [r0, ran] : {std::pair{16, true}, {15, false}}) {
    const Lane lane{{kSeven, kCompare, kNot, kSkipIf, kNine, kLoad}, {{0, r0}}};
    EXPECT_EQ(lane.history().executed(lane.now(), 0x40), ran) << r0;
    EXPECT_EQ(lane.before_last(2), ran ? 9U : 7U) << r0;
  }
  const Lane unknown{{kSkipIf, kNine, kNop}};
  EXPECT_EQ(unknown.history().executed(unknown.now(), 0x10), std::nullopt);
}

TEST(History, WarpCanRegroupAtABranchOrItsTarget) {
  const Lane lane{{kNop, kSkipIf, kNop, kNop, kNop}};
  EXPECT_TRUE(lane.history().straight(0, 0x10));
  EXPECT_FALSE(lane.history().straight(0, 0x20));
  EXPECT_FALSE(lane.history().straight(0x20, 0x30));
  EXPECT_TRUE(lane.history().straight(0x30, 0x40));
  EXPECT_FALSE(lane.history().straight(0x40, 0x30));
}

TEST(History, NothingIsGuessed) {
  ASSERT_EQ((Lane{{kSeven, kNop, kLoad}}.before_last(2)), 7U);
  for (const Code& code :
       {Code{kSeven, kLoad, kLoad}, Code{kSeven, kNineIf, kLoad}, Code{kSkipIf, kSeven, kLoad},
        Code{kSeven, kCall, kLoad}, Code{kAddLow, kLoad}}) {
    EXPECT_EQ(Lane{code}.before_last(2), std::nullopt) << testing::PrintToString(code);
  }
  EXPECT_EQ((Lane{.code = {kSeven, kLoad}, .architecture = 200}.before_last(2)), std::nullopt);
}

}  // namespace
}  // namespace cudaext::test
