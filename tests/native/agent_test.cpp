#include "view/agent.h"

#include <cmath>

#include "matchers.h"
#include "support/plain_machine.h"

namespace cudaext::test {
namespace {

// From the appendix "The GDB Agent Expression Mechanism" of gdb's manual, then our own.
// clang-format off
enum Op : u8 {
  kAdd = 0x02, kSub = 0x03, kDivSigned = 0x05, kDivUnsigned = 0x06, kRemSigned = 0x07, kLsh = 0x09,
  kRshSigned = 0x0a, kEqual = 0x13, kLessSigned = 0x14, kLessUnsigned = 0x15, kExt = 0x16,
  kRef32 = 0x19, kIfGoto = 0x20, kGoto = 0x21, kConst8 = 0x22, kConst16 = 0x23, kConst64 = 0x25,
  kReg = 0x26, kEnd = 0x27, kDup = 0x28, kPop = 0x29, kZeroExt = 0x2a, kPick = 0x32, kRot = 0x33,
  kFromFloat = 0x81, kFromHalf = 0x82, kFromBfloat = 0x83, kIsNan = 0x85, kIsInf = 0x86,
  kTruncate = 0x87, kFloatDiv = 0x8b, kFloatLess = 0x8c, kFloatEqual = 0x8d,
};
// clang-format on

/// Runs `code` with `stack` already pushed.
std::optional<u64> run(const std::vector<u64>& stack, const Bytes& code,
                       PlainMachine machine = {}) {
  Writer program;
  for (const u64 value : stack) program.byte(kConst64).put(__builtin_bswap64(value));
  return evaluate(program.append(code).byte(kEnd).bytes, machine);
}

u64 word(double value) { return std::bit_cast<u64>(value); }
u64 minus(u64 value) { return -value; }

TEST(Bytecode, ComparesAVariableInTheFrame) {
  PlainMachine machine;
  machine.registers = {{6, 4}};
  machine.memory = Writer().put(u64{0}).put(-968).bytes;
  const Bytes load = {kReg, 0, 6, kConst8, 4, kAdd, kRef32, kExt, 32};
  EXPECT_EQ(run({}, load, machine), minus(968));
  EXPECT_EQ(run({968}, {kConst16, 0x03, 0xc8, kEqual}), 1U);
}

TEST(Bytecode, TellsSignedFromUnsigned) {
  EXPECT_EQ(run({minus(7), 2}, {kDivSigned}), minus(3));
  EXPECT_EQ(run({minus(7), 2}, {kRemSigned}), minus(1));
  EXPECT_EQ(run({minus(2), 2}, {kDivUnsigned}), ~u64{0} >> 1);
  EXPECT_EQ(run({minus(1), 0}, {kLessSigned}), 1U);
  EXPECT_EQ(run({minus(1), 0}, {kLessUnsigned}), 0U);
  EXPECT_EQ(run({minus(1)}, {kZeroExt, 8}), 255U);
}

TEST(Bytecode, ArithmeticThatWouldTrapTheHostHasAnAnswerOrNone) {
  EXPECT_EQ(run({u64{1} << 63, minus(1)}, {kDivSigned}), u64{1} << 63);
  EXPECT_EQ(run({1, 64}, {kLsh}), 0U);
  EXPECT_EQ(run({minus(8), 200}, {kRshSigned}), minus(1));
  EXPECT_EQ(run({1, 0}, {kDivSigned}), std::nullopt);
  EXPECT_EQ(run({word(1e30)}, {kTruncate}), std::nullopt);
}

TEST(Bytecode, RearrangesItsStackAsGdbDoes) {
  EXPECT_EQ(run({1, 2, 3}, {kPick, 2}), 1U);
  // a b c becomes c a b.
  EXPECT_EQ(run({1, 2, 3}, {kRot}), 2U);
  EXPECT_EQ(run({1, 2, 3}, {kRot, kPop}), 1U);
  EXPECT_EQ(run({1, 2, 3}, {kRot, kPop, kPop}), 3U);
}

TEST(Bytecode, LoopThatEndsIsRunAndOneThatDoesNotIsGivenUp) {
  EXPECT_EQ(run({}, {kConst8, 100, kConst8, 1, kSub, kDup, kIfGoto, 0, 2}), 0U);
  EXPECT_EQ(run({}, {kConst8, 1, kGoto, 0, 0}), std::nullopt);
}

TEST(Bytecode, WidensEachFloatingPointFormat) {
  EXPECT_EQ(run({std::bit_cast<u32>(5.25F)}, {kFromFloat}), word(5.25));
  EXPECT_EQ(run({0xc500}, {kFromHalf}), word(-5));
  EXPECT_EQ(run({0x0001}, {kFromHalf}), word(0x1p-24));
  EXPECT_EQ(run({0x7c00}, {kFromHalf, kIsInf}), 1U);
  EXPECT_EQ(run({0x3fc0}, {kFromBfloat}), word(1.5));
}

TEST(Bytecode, NanIsUnorderedAndFoundOnlyByAsking) {
  EXPECT_EQ(run({word(0), word(0)}, {kFloatDiv, kIsNan}), 1U);
  EXPECT_EQ(run({word(NAN)}, {kDup, kFloatEqual}), 0U);
  EXPECT_EQ(run({word(NAN), word(1)}, {kFloatLess}), 0U);
}

TEST(Bytecode, UnavailableOrMalformedGivesNoAnswer) {
  for (const Bytes& code : std::vector<Bytes>{{kReg, 0, 6},
                                              {kConst8, 0, kRef32},
                                              {},
                                              {kAdd},
                                              {kGoto, 9, 9},
                                              {kConst8, 1, kDup, 0xff}}) {
    EXPECT_EQ(run({}, code), std::nullopt) << testing::PrintToString(code);
  }
}

}  // namespace
}  // namespace cudaext::test
