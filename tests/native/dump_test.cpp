#include <cudacoredump.h>

#include <filesystem>

#include "matchers.h"
#include "support/dump_file.h"
#include "support/made_inputs.h"
#include "support/real_dumps.h"

namespace cudaext::test {
namespace {

constexpr LaneId kLane = {SmallDump::kWarp, 1};

std::string refusal(const Bytes& file) {
  return complaint([&] { return Dump(file_of(file)).devices(); });
}

TEST(Dump, DescribesTheDeviceAndLaunchOfSaxpy) {
  RealDump saxpy("saxpy");
  ASSERT_EQ(saxpy.dump.devices().size(), 1U);
  EXPECT_EQ(saxpy.dump.devices()[0].architecture, "sm_90");
  ASSERT_EQ(saxpy.dump.warps().size(), 32U);
  const Grid grid = saxpy.dump.grid(0, saxpy.dump.warps()[0].grid);
  EXPECT_EQ(grid.size, (Dim3{4, 1, 1}));
  EXPECT_EQ(grid.block_size, (Dim3{256, 1, 1}));
  EXPECT_EQ(saxpy.catalog.place(0, grid.entry).function, &saxpy.function("saxpy"));
}

TEST(Dump, ListsWarpsInLaunchOrder) {
  RealDump saxpy("saxpy");
  u32 first = 0;
  for (const Warp& warp : saxpy.dump.warps()) {
    EXPECT_EQ(warp.block.x * 256 + warp.first_thread, first);
    first += kWarpSize;
  }
}

TEST(Dump, LeadsFromAKernelsParametersToItsGlobalMemory) {
  RealDump saxpy("saxpy");
  const LaneId lane = saxpy.lane(3, 200);
  const auto parameters = saxpy.module().parameters(saxpy.function("saxpy"));
  ASSERT_EQ(parameters.size(), 4U);
  EXPECT_EQ(saxpy.dump.read_value<int>(lane, Space::kParameter, parameters[0].offset), 1024);
  const u64 x = saxpy.dump.read_value<u64>(lane, Space::kParameter, parameters[2].offset);
  EXPECT_EQ(saxpy.dump.read_value<float>(lane, Space::kGlobal, x + 968 * sizeof(float)), 968);
}

TEST(Dump, GivesTheFaultAndCallersOfCallFault) {
  RealDump crash("call_fault");
  const LaneId lane = crash.lane(1, 9);
  const Warp warp = crash.dump.warp(lane.warp).value();
  EXPECT_EQ(warp.exception, CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS);
  EXPECT_EQ(crash.catalog.place(0, warp.error_pc.value()).function, &crash.function("load"));

  std::vector<const Function*> callers;
  for (const u64 address : crash.dump.return_addresses(lane)) {
    callers.push_back(crash.catalog.place(0, address).function);
  }
  EXPECT_THAT(callers, ElementsAre(&crash.function("total"), &crash.function("reduce")));
}

TEST(Dump, EveryCommittedOneOpensAndHoldsOnlyTheProgramsModule) {
  const auto directory = std::filesystem::path(dump_path("saxpy")).parent_path();
  for (const auto& file : std::filesystem::directory_iterator(directory)) {
    if (file.path().extension() != ".gz") continue;
    RealDump opened(file.path().stem().stem());
    EXPECT_EQ(opened.catalog.modules().size(), 1U) << file << ": run scripts/strip-dump";
  }
}

TEST(Dump, ReadsTheEntrySizesOfOlderAndNewerDrivers) {
  for (const auto entries : {SmallDump::kCurrent, SmallDump::kOldest, SmallDump::kLonger}) {
    SCOPED_TRACE(entries);
    const Bytes file = SmallDump{.entries = entries}.build();
    Dump dump(file_of(file));
    EXPECT_EQ(dump.devices().at(0).name, "Small GPU");
    EXPECT_EQ(dump.contexts().at(0).host_thread, 1234U);
    EXPECT_FALSE(dump.grid(0, 7).clustered());
    const Warp warp = dump.warp(SmallDump::kWarp).value();
    EXPECT_EQ(warp.block, (Dim3{2, 0, 0}));
    EXPECT_EQ(warp.first_thread, 32U);
    EXPECT_EQ(warp.valid, 0b11U);
    EXPECT_EQ(warp.leader(), 1U);
    EXPECT_EQ(warp.in_syscall, 0U);
    EXPECT_EQ(warp.pc[1], SmallDump::kPc);
    EXPECT_EQ(warp.error_pc, SmallDump::kPc - 16);
    // The oldest SM entries had no room for a fault.
    EXPECT_EQ(dump.faults().size(), entries == SmallDump::kOldest ? 0U : 1U);
  }
}

TEST(Dump, ReadsEachSpaceDirectlyAndThroughGenericAddresses) {
  const Bytes file = SmallDump{}.build();
  Dump dump(file_of(file));
  const auto word = [&](Space space, u64 at) { return dump.read_value<u32>(kLane, space, at); };
  EXPECT_EQ(word(Space::kGlobal, SmallDump::kGlobal + 4), 2U);
  EXPECT_EQ(word(Space::kGeneric, SmallDump::kGlobal + 4), 2U);
  EXPECT_EQ(word(Space::kShared, 4), 11U);
  EXPECT_EQ(word(Space::kGeneric, SmallDump::kSharedWindow + 4), 11U);
  EXPECT_EQ(word(Space::kLocal, SmallDump::kStack + 4), 21U);
  EXPECT_EQ(word(Space::kGeneric, SmallDump::kLocalWindow + SmallDump::kStack + 4), 21U);
  EXPECT_EQ(word(Space::kParameter, SmallDump::kParameters + 4), 31U);
  EXPECT_EQ(dump.constant_bank(dump.grid(0, 7), 3).low, SmallDump::kGlobal);
}

TEST(Dump, GlobalReadCrossesAdjacentSectionsButNotTheirEnds) {
  const Bytes file = SmallDump{}.build();
  Dump dump(file_of(file));
  EXPECT_EQ(dump.read_value<u64>({}, Space::kGlobal, SmallDump::kGlobal + 4), 0x3'0000'0002U);
  EXPECT_THROW(dump.read_value<u64>({}, Space::kGlobal, SmallDump::kGlobal + 12), Unavailable);
  EXPECT_THROW(dump.read_value<u64>({}, Space::kGlobal, SmallDump::kGlobal - 4), Unavailable);
  EXPECT_THROW(dump.read_value<u32>(kLane, Space::kLocal, SmallDump::kStack - 4), Unavailable);
}

TEST(Dump, SkippedMemoryIsUnavailableAndNeverZero) {
  const Bytes file = SmallDump{.with_memory = false}.build();
  Dump dump(file_of(file));
  for (const Space space : {Space::kGlobal, Space::kShared, Space::kLocal})
    EXPECT_EQ(dump.presence(kLane, space, 0), Presence::kUnknown);
  EXPECT_THROW(dump.read_value<u32>(kLane, Space::kGlobal, SmallDump::kGlobal), Unavailable);
  EXPECT_THROW(dump.read_value<u32>(kLane, Space::kShared, 0), Unavailable);
  EXPECT_THROW(dump.read_value<u32>(kLane, Space::kLocal, SmallDump::kStack), Unavailable);
}

TEST(Dump, RegistersBelongToALaneAndUniformOnesToItsWarp) {
  const Bytes file = SmallDump{}.build();
  Dump dump(file_of(file));
  const LaneId other = {SmallDump::kWarp, 0};
  EXPECT_EQ(dump.register_count(kLane.warp, RegisterFile::kGeneral), 2U);
  EXPECT_EQ(dump.read_register(kLane, RegisterFile::kGeneral, 1), 101U);
  EXPECT_EQ(dump.read_register(other, RegisterFile::kUniform, 1), 201U);
  EXPECT_THROW(dump.read_register(kLane, RegisterFile::kGeneral, 2), Unavailable);
  EXPECT_THROW(dump.read_register(other, RegisterFile::kGeneral, 0), Unavailable);
  EXPECT_THROW(dump.read_register({{0, 0, 0}, 0}, RegisterFile::kGeneral, 0), Unavailable);
}

TEST(Dump, StackIsInnermostFirstWithoutTheDriversFrames) {
  const Bytes file = SmallDump{.call_depth = 3, .driver_frames = 1}.build();
  EXPECT_THAT(Dump(file_of(file)).return_addresses(kLane),
              ElementsAre(SmallDump::kPc + 32, SmallDump::kPc + 48));
}

TEST(Dump, StackIsCutAtTheDepthLimit) {
  const Bytes file = SmallDump{.call_depth = Dump::kMaxCallDepth + 10}.build();
  EXPECT_EQ(Dump(file_of(file)).return_addresses(kLane).size(), Dump::kMaxCallDepth);
}

TEST(Dump, OverwritingItsFileGivesAnErrorAndNeverOtherBytes) {
  const Descriptor file = file_of(SmallDump{}.build());
  Dump dump(Descriptor(dup(file.get()), "dup"));
  ASSERT_EQ(ftruncate(file.get(), 0), 0);
  EXPECT_THAT(
      complaint<AccessFailed>([&] { dump.read_register(kLane, RegisterFile::kGeneral, 1); }),
      HasSubstr("overwritten"));
  EXPECT_EQ(dump.presence(kLane, Space::kShared, 0), Presence::kUnknown);
}

TEST(Dump, CannotBeChanged) {
  const Bytes file = SmallDump{}.build();
  Dump dump(file_of(file));
  EXPECT_THROW(dump.write_register(kLane, RegisterFile::kGeneral, 0, 1), Unavailable);
  EXPECT_THROW(dump.write(kLane, Space::kGlobal, SmallDump::kGlobal, Bytes{1}), Unavailable);
}

TEST(Dump, DamagedModuleCostsAComplaintAndNotTheDump) {
  const Bytes file = SmallDump{.module = Bytes(100, 'x')}.build();
  Catalog catalog;
  EXPECT_THAT(Dump(file_of(file)).add_modules(catalog),
              ElementsAre(HasSubstr("module 0xa is left out")));
  EXPECT_THAT(catalog.modules(), IsEmpty());
}

TEST(Dump, ForeignFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(refusal({}), HasSubstr("not an ELF file"));
  EXPECT_THAT(refusal(Bytes(4096, 'x')), HasSubstr("not an ELF file"));
  EXPECT_THAT(refusal(cubin_bytes("jit_triton")), HasSubstr("not a GPU core dump"));

  Writer file{SmallDump{}.build()};
  file.patch(offsetof(Elf64_Ehdr, e_machine), u16{EM_X86_64});
  EXPECT_THAT(refusal(file.bytes), HasSubstr("host core file"));
  file.patch(EI_CLASS, u8{ELFCLASS32});
  EXPECT_THAT(refusal(file.bytes), HasSubstr("64-bit"));
}

TEST(Dump, CutAtAnyLengthIsRefused) {
  Bytes file = SmallDump{}.build();
  while (file.size() > sizeof(Elf64_Ehdr)) {
    file.pop_back();
    ASSERT_THAT(refusal(file), HasSubstr("cut short")) << file.size();
  }
}

TEST(Dump, DamagedTablesAreRefused) {
  EXPECT_THAT(refusal(SmallDump{.entries = SmallDump::kTooShort}.build()), HasSubstr("damaged"));
  EXPECT_THAT(refusal(SmallDump{.block_grid = 8}.build()), HasSubstr("names a grid"));
  EXPECT_THAT(refusal(SmallDump{.devices = 0}.build()), HasSubstr("no device"));
}

TEST(Dump, SectionsWithoutATableAreRefused) {
  Writer file{Bytes(2 * sizeof(Elf64_Shdr))};
  auto header = Reader(SmallDump{}.build(), "the dump").get<Elf64_Ehdr>();
  header.e_shoff = 0;
  header.e_shnum = 2;
  header.e_shstrndx = 1000;
  file.patch(0, header);
  EXPECT_THAT(refusal(file.bytes), HasSubstr("section table is damaged"));
}

TEST(Dump, CountsOverTheLimitAreRefused) {
  EXPECT_THAT(refusal(SmallDump{.devices = 2000}.build()), HasSubstr("too many devices"));

  Writer file{SmallDump{}.build()};
  const u64 table = Reader(file.bytes, "the dump").get<Elf64_Ehdr>().e_shoff;
  file.patch(offsetof(Elf64_Ehdr, e_shnum), u16{0});
  file.patch(table + offsetof(Elf64_Shdr, sh_size), ElfFile::kMaxSections + 1);
  EXPECT_THAT(refusal(file.bytes), HasSubstr("limit of 8388608 sections"));
}

}  // namespace
}  // namespace cudaext::test
