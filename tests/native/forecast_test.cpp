#include "sass/forecast.h"

#include "matchers.h"

namespace cudaext::test {
namespace {

using Line = std::array<u64, 2>;
using Code = std::vector<Line>;

// sm_86 instructions, without their scheduling bits. R0 counts, and R4 is its bound.
constexpr Line kCount{0x1'0000'7810, 0x7ff'e0ff};      // IADD3 R0, R0, 1, RZ
constexpr Line kCountIf{0x1'0000'1810, 0x7ff'e0ff};    // @P1 IADD3 R0, R0, 1, RZ
constexpr Line kCompare{0x4'0000'720c, 0x3f0'1270};    // ISETP.LT.AND P0, PT, R0, R4, PT
constexpr Line kLoadBound{0x4'0204'7981, 0xc1e'1900};  // LDG.E R4, [R2.64]
constexpr Line kLoad{0x4'0205'7981, 0xc1e'1900};       // LDG.E R5, [R2.64]
constexpr Line kTest{0x4'0500'720c, 0x3f2'1270};       // ISETP.LT.AND P1, PT, R5, R4, PT
constexpr Line kClear{0x7802, 0xf00};                  // MOV R0, 0
constexpr Line kSave{0x100'7387, 0x10'0800};           // STL [R1], R0
constexpr Line kRestore{0x100'7983, 0x10'0800};        // LDL R0, [R1]
constexpr Line kReturn{0x1400'7950, 0x3e0'0000};
constexpr Line kSleep{0x795d, 0x380'0000};
constexpr Line kUnknown{0x723c, 0};  // HMMA

/// A branch or call to the line that is `lines` on from it.
constexpr Line transfer(u64 low, i64 lines) {
  const auto distance = static_cast<u64>(16 * (lines - 1));
  return {low | distance << 32, 0x380'0000 | (distance >> 32 & 0x3'ffff)};
}
constexpr Line skip_if(i64 lines) { return transfer(0x1947, lines); }  // On P1.

/// For a lane at the top of a loop: `body`, then a test of R0 < R4. Any call is to `callee`.
bool ends(Code body, u32 bound = 1000, const Code& callee = {}) {
  if (!callee.empty()) body.push_back(transfer(0x7944, 4));
  body.push_back(kCompare);
  body.push_back(transfer(0x0947, -static_cast<i64>(body.size())));
  const Range loop{0, 16 * body.size()};
  body.push_back(kReturn);
  body.insert(body.end(), callee.begin(), callee.end());
  const auto decode = [&](u64 pc) {
    const Bytes bytes = Writer().put(body.at(pc / 16)).bytes;
    Reader reader(bytes, "the code");
    return std::optional(sass::Instruction(reader, 86));
  };
  const auto read = [&](sass::File file, u32 number) -> sass::History::Word {
    return file == sass::File::kGeneral && number == 4 ? bound : 0;
  };
  return sass::Forecast(decode, loop, {}).ends_soon({0, read, {}, {}});
}

TEST(Forecast, ACountedLoopEndsUnlessItIsTooLong) {
  EXPECT_TRUE(ends({kCount}));
  EXPECT_FALSE(ends({kCount}, 1U << 30));
}

TEST(Forecast, MemoryMayChooseThePathButNotTheEnd) {
  EXPECT_TRUE(ends({kLoad, kTest, skip_if(2), kLoad, kCount}));
  EXPECT_FALSE(ends({kLoad, kTest, skip_if(2), kCount}));
  EXPECT_FALSE(ends({kLoad, kTest, skip_if(2), kClear, kCount}));
  EXPECT_FALSE(ends({kLoad, kTest, kCountIf}));
  EXPECT_FALSE(ends({kLoadBound, kCount}));
}

TEST(Forecast, LowWordsDecideBetweenPairsWhoseHighWordsAreEqual) {
  constexpr Line kLow{0x4'0000'720c, 0x3f2'1070};    // ISETP.LT.U32.AND P1, PT, R0, R4, PT
  constexpr Line kHigh{0xff'0600'720c, 0x3f2'1110};  // ISETP.LT.U32.AND.EX P1, PT, R6, RZ, PT, P1
  // It sleeps if the comparison fails.
  EXPECT_TRUE(ends({kLow, kHigh, skip_if(2), kSleep, kCount}));
  EXPECT_FALSE(ends({kCount, kLow, kHigh, skip_if(2), kSleep}));
}

TEST(Forecast, ACalleeMayBorrowTheCounter) {
  EXPECT_TRUE(ends({kCount}, 1000, {kSave, kClear, kRestore, kReturn}));
  EXPECT_FALSE(ends({kCount}, 1000, {kRestore, kReturn}));
}

TEST(Forecast, RefusesWhatSleepsOrIsNotUnderstood) {
  EXPECT_FALSE(ends({kSleep, kCount}));
  EXPECT_FALSE(ends({kUnknown, kCount}));
}

}  // namespace
}  // namespace cudaext::test
