// The encodings, and the assembly beside them, are nvdisasm's for the programs in tests/programs.

#include "matchers.h"
#include "sass/poll_loop.h"

namespace cudaext::test {
namespace {

using sass::Access;
using sass::Flow;

sass::Instruction decode(u32 architecture, u64 low, u64 high) {
  const Bytes bytes = Writer().put(low).put(high).bytes;
  Reader code(bytes, "the code");
  return {code, architecture};
}

TEST(Sass, FieldsCanStraddleTheTwoWords) {
  const auto instruction = decode(90, 0xab00'0000'0000'0000, 0xcd);
  EXPECT_EQ(instruction.bits(56, 16), 0xcdabU);
  EXPECT_EQ(instruction.bits(64, 64), 0xcdU);
}

TEST(Sass, ClassifiesControlFlow) {
  struct Case {
    const char* assembly;
    u64 low, high;
    Flow flow;
  };
  for (const Case& c : std::initializer_list<Case>{
           {"EXIT", 0x794d, 0x000fea0003800000, Flow::kExit},
           {"RET.ABS.NODEC R20 0x0", 0x14007950, 0x003fde0003e00000, Flow::kReturn},
           {"CALL.ABS.NOINC weigh", 0x7943, 0x003fde0003c00000, Flow::kCall},
           {"CALL.ABS.NOINC R2", 0x02007343, 0x002fea0003c00000, Flow::kIndirectCall},
           {"BPT.TRAP 0x1", 0x40000795c, 0x000fe20000300000, Flow::kTrap},
           {"BAR.SYNC.DEFER_BLOCKING 0x0", 0x7b1d, 0x000fec0000010000, Flow::kBarrier},
           {"BSYNC B6", 0x67941, 0x000fea0003800000, Flow::kNext},
           {"NANOSLEEP 0xf4240", 0x000f42400000795d, 0x000fea0003800000, Flow::kNext},
           {"LDL R3, [R0]", 0x37983, 0x000ea40000100800, Flow::kNext}}) {
    EXPECT_EQ(decode(90, c.low, c.high).flow(), c.flow) << c.assembly;
  }
}

TEST(Sass, FindsBranchTargetsInBothEncodings) {
  EXPECT_EQ(decode(90, 0x448947, 0x001fea0003800000).target(0x2b0), 0x3d0U);
  EXPECT_EQ(decode(90, 0xfffffffc00fc7947, 0x000fc0000383ffff).target(0x120), 0x120U);
  EXPECT_EQ(decode(75, 0xe000008947, 0x000fea0003800000).target(0x280), 0x370U);
  EXPECT_EQ(decode(75, 0xfffffff000007947, 0x000fc0000383ffff).target(0xf0), 0xf0U);
}

TEST(Sass, GuardedInstructionIsConditional) {
  const auto guarded = decode(90, 0x894d, 0x001fea0003800000);  // @!P0 EXIT
  EXPECT_EQ(guarded.guard(), 0U);
  EXPECT_TRUE(guarded.guard_negated());
  EXPECT_FALSE(guarded.unconditional());
  EXPECT_TRUE(decode(90, 0x794d, 0x000fea0003800000).unconditional());
}

TEST(Sass, BarrierHasItsNumberAndCount) {
  const auto operands = [](u64 low, u32 source) {
    const auto found = block_barrier(decode(90, low, 0x000fec0000010000)).value().with(source);
    return std::pair(found.number, found.threads);
  };
  EXPECT_EQ(operands(0x0000000000007b1d, 7), std::pair(0U, 0U));          // 0x0
  EXPECT_EQ(operands(0x0081800000007b1d, 7), std::pair(2U, 96U));         // 0x2, 0x60
  EXPECT_EQ(operands(0x00c000060000791d, 128), std::pair(3U, 128U));      // 0x3, R6
  EXPECT_EQ(operands(0x000100070000751d, 5), std::pair(5U, 64U));         // R7, 0x40
  EXPECT_EQ(operands(0x000000040000731d, 0x600009), std::pair(9U, 96U));  // R4, R4
  EXPECT_FALSE(block_barrier(decode(90, 0x794d, 0x000fea0003800000)));
}

TEST(Sass, MbarrierIsDecodedOnlyWhereItCanBeOne) {
  constexpr u64 kOneShort = 0x7ffff800001fffbe;  // From the dump of pipeline_hang.cu.
  const arch::Mbarrier state = arch::mbarrier(90, kOneShort).value();
  EXPECT_EQ(std::tuple(state.pending, state.expected, state.bytes, state.phase),
            std::tuple(1U, 33U, 0U, 0U));
  for (const u64 word : {u64{0}, ~u64{0}, u64{0xdeadbeefdeadbeee}, u64{0x3f8000003f800000}})
    EXPECT_FALSE(arch::mbarrier(90, word)) << word;
  EXPECT_FALSE(arch::mbarrier(86, kOneShort));
  EXPECT_FALSE(arch::mbarrier(130, kOneShort));
}

/// An access in the form "load global 4 R4.64+UR4+16 -> R6".
std::string describe(const Access& access) {
  std::string text = std::array{"load ", "store ", "atomic "}[access.kind];
  text += std::array{"generic ", "global ", "shared ", "local "}[access.space];
  text += std::to_string(access.size) + " ";
  if (access.base != sass::kZeroRegister) {
    text += "R" + std::to_string(access.base) + (access.wide_base ? ".64" : "");
  }
  if (access.shift != 0) text += "<<" + std::to_string(access.shift);
  if (access.uniform) text += "+UR" + std::to_string(*access.uniform);
  if (access.offset != 0) text += "+" + hex(access.offset);
  if (access.destination != sass::kZeroRegister)
    text += " -> R" + std::to_string(access.destination);
  return text;
}

TEST(Sass, DecodesTheAddressOfEachKindOfAccess) {
  struct Case {
    u32 architecture;
    u64 low, high;
    const char* access;
  };
  for (const Case& c : std::initializer_list<Case>{
           {90, 0x0000000402027981, 0x000ea4000c1e1b00, "load global 8 R2.64 -> R2"},
           {90, 0x0000000404047980, 0x00321e000c101500, "load generic 2 R4.64 -> R4"},
           {90, 0x0000000a08007985, 0x0033de000c101904, "store generic 4 R8.64"},
           {90, 0x0001000702007986, 0x000fe2000c101904, "store global 4 R2.64+0x100"},
           {90, 0x0000000414000986, 0x0003e2000c100d04, "store global 16 R20.64+UR4"},
           {90, 0x00009c1701007387, 0x000fe80000100800, "store local 4 R1+0x9c"},
           {90, 0x0000900001147983, 0x000ea20000100800, "load local 4 R1+0x90 -> R20"},
           {90, 0x0000000404057984, 0x000e220008000800, "load shared 4 R4+UR4 -> R5"},
           {90, 0x00000007040579a8, 0x000ea200081ee1c4, "atomic global 4 R4.64 -> R5"},
           {75, 0x0000000004047381, 0x000ea200001ee900, "load global 4 R4.64 -> R4"},
           {75, 0x0000000402027981, 0x000ea8000c1ee900, "load global 4 R2.64+UR4 -> R2"},
           {75, 0x00010402ff007986, 0x004fe2000c10e904, "store global 4 +UR4+0x104"},
           {75, 0x0000000704007388, 0x000fe20000004800, "store shared 4 R4<<2"},
           {75, 0x00000005020273a8, 0x000ea200001f41ff, "atomic global 4 R2.64 -> R2"}}) {
    EXPECT_EQ(describe(decode(c.architecture, c.low, c.high).memory_access().value()), c.access);
  }
  EXPECT_FALSE(decode(90, 0x794d, 0x000fea0003800000).memory_access());
}

TEST(Sass, AUniformSumOfPairsWritesBothHalves) {
  const auto sum = decode(90, 0x0000001014107297, 0x000fe2000fffe03f);  // UIADD3.64 UR16, ...
  EXPECT_TRUE(may_write(sum, sass::File::kUniform, 17));
  EXPECT_FALSE(may_write(sum, sass::File::kUniform, 18));
}

TEST(Sass, TwoPollsInARowTestOneThingThoughTheLoopReusesTheirRegister) {
  const std::vector<sass::Instruction> loop = {
      decode(90, 0x0000001f00087819, 0x000fc800000006ff),   // SHF.L.U32 R8, R0, 0x1f, RZ
      decode(90, 0x018018080a0075a7, 0x000066000802017f),   // TRYWAIT P1, [R10+0x18018], R8
      decode(90, 0x009896800000995d, 0x002fea0003900000),   // @!P1 NANOSLEEP.SYNCS
      decode(90, 0x018018080a0095a7, 0x000e64000802007f),   // @!P1 PHASECHK, of the same
      decode(90, 0x0000000109087824, 0x000fe200008e0e07),   // IMAD.X R8, R9, 0x1, R7, P1
      decode(90, 0xfffffffc00e81947, 0x000fea000383ffff)};  // @P1 BRA 0
  const auto at = [&](u64 pc) {
    return pc / sass::kSize < loop.size() ? std::optional(loop[pc / sass::kSize]) : std::nullopt;
  };
  const auto read = [](sass::File, u32 number) { return number == 10 ? 0x400U : number == 0; };
  const auto tested = sass::PollLoop::at(at, 3 * sass::kSize).value().operands(read).value();
  EXPECT_EQ(tested.address, 0x18418U);
  EXPECT_TRUE(tested.parity);
}

TEST(Sass, OnlyHopperHasWarpgroups) {
  EXPECT_TRUE(waits_for_warpgroup(decode(90, 0x00e00000081879f0, 0x000fe2000bf00018)));
  EXPECT_FALSE(waits_for_warpgroup(decode(100, 0x00e00000081879f0, 0x000fe2000bf00018)));
}

TEST(Sass, GuessesNothingOnAnUnknownArchitecture) {
  EXPECT_EQ(decode(200, 0x794d, 0x000fea0003800000).flow(), Flow::kUnknown);
  EXPECT_FALSE(decode(200, 0x0000000402027981, 0x000ea4000c1e1b00).memory_access());
}

}  // namespace
}  // namespace cudaext::test
