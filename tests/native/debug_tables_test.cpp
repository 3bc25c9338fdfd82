// The tables that we parse ourselves: the register map, call frame information and lines.

#include "matchers.h"
#include "support/real_dumps.h"

namespace cudaext::test {
namespace {

using testing::FieldsAre;
using testing::Pair;
using Rule = UnwindRow::Rule;

constexpr Home reg(u32 number) { return Home::of(Home::kRegister, number); }

TEST(RegisterMap, ValueLivesFromAfterItsDefinitionThroughItsLastUse) {
  Writer section;
  section.text("f").put(u32{1}).put(u32{0}).text("%r1").put(reg(7)).put(u32{0x20}).put(u32{0x80});
  const RegisterMap map(section.bytes);
  ASSERT_EQ(map.find("f", "%r1").size(), 1U);
  EXPECT_THAT(map.find("f", "%r1")[0], FieldsAre(0, reg(7), Range{0x30, 0x81}));
  EXPECT_TRUE(map.find("f", "%r2").empty());
  EXPECT_TRUE(map.find("g", "%r1").empty());
}

TEST(RegisterMap, CountBeyondItsDataIsRefused) {
  const Bytes section = Writer().text("f").put(~u32{0}).bytes;
  EXPECT_THROW(RegisterMap{section}, FormatError);
}

TEST(RegisterMap, WideValueIsLiveOnlyWhereAllItsWordsAre) {
  const std::vector<Residence> residences = {
      {0, reg(4), {50, 80}}, {0, reg(2), {10, 50}}, {1, reg(3), {20, 30}}, {1, reg(5), {60, 90}}};
  EXPECT_THAT(live_ranges(residences, 1), ElementsAre(Range{10, 80}));
  EXPECT_THAT(live_ranges(residences, 2), ElementsAre(Range{20, 30}, Range{60, 80}));
  EXPECT_THAT(live_ranges(residences, 3), IsEmpty());
}

constexpr LinkAddress kStart = link_address(9, 0);

/// One function of 0x100 bytes. Its code unit is 4, its data unit -4, and its CFA starts at R1.
CallFrameInfo frame_info(const Writer& program) {
  Writer common;
  common.put(~u32{0}).byte(3).text("").uleb(4).sleb(-4).uleb(0);
  common.byte(DW_CFA_def_cfa).uleb(reg(1).code).uleb(0).byte(DW_CFA_same_value).uleb(reg(16).code);
  Writer entry;
  entry.put(u32{0}).put(kStart).put(u64{0x100}).append(program.bytes);
  Writer section;
  for (const Writer& record : {common, entry}) section.put<u32>(record.size()).append(record.bytes);
  return CallFrameInfo(section.bytes);
}

TEST(Cfi, RulesTakeEffectAtTheirAddress) {
  Writer program;
  program.byte(DW_CFA_advance_loc | 4).byte(DW_CFA_def_cfa_offset).uleb(32);
  program.byte(DW_CFA_offset_extended).uleb(reg(16).code).uleb(2);
  program.byte(DW_CFA_register).uleb(reg(20).code).uleb(reg(2).code);
  program.byte(DW_CFA_advance_loc | 4).byte(DW_CFA_restore_extended).uleb(reg(16).code);
  const CallFrameInfo frames = frame_info(program);

  EXPECT_EQ(frames.row(kStart + 15)->cfa_offset, 0);
  const UnwindRow row = frames.row(kStart + 16).value();
  EXPECT_EQ(row.cfa_base, reg(1));
  EXPECT_EQ(row.cfa_offset, 32);
  EXPECT_THAT(row.rules.at(reg(16)), FieldsAre(Rule::kSaved, -8, Home{}));
  EXPECT_THAT(row.rules.at(reg(20)), FieldsAre(Rule::kMoved, reg(2).code, Home{}));
  EXPECT_EQ(frames.row(kStart + 32)->rules.at(reg(16)).kind, Rule::kSame);
}

TEST(Cfi, HasNoRowOutsideAFunctionOrPastARuleItDoesNotKnow) {
  const CallFrameInfo frames =
      frame_info(Writer().byte(DW_CFA_advance_loc | 4).byte(DW_CFA_def_cfa_expression));
  EXPECT_TRUE(frames.row(kStart));
  EXPECT_FALSE(frames.row(kStart + 16));
  EXPECT_FALSE(frames.row(kStart - 1));
  EXPECT_FALSE(frame_info({}).row(kStart + 0x100));
}

TEST(Cfi, UnbalancedOrEndlessStateStackIsRefused) {
  EXPECT_THROW(frame_info(Writer().byte(DW_CFA_restore_state)).row(kStart), FormatError);
  EXPECT_THROW(frame_info({Bytes(1000, DW_CFA_remember_state)}).row(kStart), FormatError);
}

TEST(Cfi, RealFunctionHasAFrameAndSavedRegistersAtItsCall) {
  RealDump crash("call_fault");
  const CodePlace caller = crash.catalog.place(0, crash.dump.return_addresses(crash.lane(1, 9))[0]);
  const CallFrameInfo frames(crash.module().cubin().linked(".debug_frame"));
  EXPECT_EQ(frames.row(caller.function->code.low)->cfa_offset, 0);
  const UnwindRow row = frames.row(caller.link - 1).value();
  EXPECT_GT(row.cfa_offset, 0);
  EXPECT_EQ(row.rules.at(reg(16)).kind, Rule::kSaved);
}

/// A DWARF 2 line program over the one file /src/k.cu, starting at kStart.
LineTable line_table(const Writer& program, u16 version = 2) {
  Writer header;
  header.append(Bytes{1, 1, 0xfb, 14, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1});
  header.text("/src").text("").text("k.cu").uleb(1).uleb(0).uleb(0).text("");
  Writer unit;
  unit.put(version).put<u32>(header.size()).append(header.bytes);
  unit.byte(0).uleb(9).byte(DW_LNE_set_address).put(kStart).append(program.bytes);
  unit.byte(DW_LNS_advance_pc).uleb(16).byte(0).uleb(1).byte(DW_LNE_end_sequence);
  return {Writer().put<u32>(unit.size()).append(unit.bytes).bytes, Writer().text("inner").bytes};
}

/// Adds a row that is inlined at row `caller`, counted from 1.
Writer& inlined_row(Writer& program, u64 caller) {
  const Bytes operation = Writer().byte(0x90).uleb(caller).uleb(0).bytes;
  return program.byte(0).uleb(operation.size()).append(operation).byte(DW_LNS_copy);
}

TEST(LineTable, RowCoversUpToTheNext) {
  Writer program;
  program.byte(DW_LNS_copy).byte(DW_LNS_advance_pc).uleb(32);
  program.byte(DW_LNS_advance_line).sleb(6).byte(DW_LNS_copy);
  const LineTable table = line_table(program);
  EXPECT_THAT(table.files(), ElementsAre("/src/k.cu"));
  EXPECT_EQ(table.row_at(kStart - 1), nullptr);
  EXPECT_EQ(table.row_at(kStart + 31)->line, 1U);
  EXPECT_EQ(table.row_at(kStart + 32)->line, 7U);
  EXPECT_EQ(table.row_at(kStart + 48), nullptr);
  EXPECT_EQ(table.rows_in({kStart + 1, kStart + 33}).size(), 1U);
}

TEST(LineTable, DamageIsNamed) {
  Writer unlisted, orphan, deep;
  unlisted.byte(DW_LNS_set_file).uleb(2).byte(DW_LNS_copy);
  inlined_row(orphan, 1);
  for (u64 row = 0; row <= LineTable::kMaxInlineDepth + 1; ++row) inlined_row(deep, row);
  EXPECT_THAT(complaint([&] { line_table(unlisted); }), HasSubstr("a file that it does not list"));
  EXPECT_THAT(complaint([&] { line_table(orphan); }), HasSubstr("from nowhere"));
  EXPECT_THAT(complaint([&] { line_table(deep); }), HasSubstr("too deeply"));
  EXPECT_THAT(complaint([&] { line_table({}, 9); }), HasSubstr("version 9"));
}

/// The inlined function and line of each row from the faulting instruction outward.
std::vector<std::pair<std::string, u32>> chain_at_fault(const std::string& name) {
  RealDump crash(name);
  const LineTable& lines = crash.module().lines();
  const CodePlace place = crash.catalog.place(0, crash.dump.faults().at(0).pc.value());
  std::vector<std::pair<std::string, u32>> chain;
  for (const LineTable::Row* row = lines.row_at(place.link); row != nullptr;) {
    chain.emplace_back(row->inlined, row->line);
    row = row->caller == LineTable::kNone ? nullptr : &lines.row(row->caller);
  }
  return chain;
}

TEST(LineTable, GivesTheLinesOfRealFaults) {
  EXPECT_THAT(chain_at_fault("call_fault"), ElementsAre(Pair("", 7)));
  EXPECT_THAT(chain_at_fault("inline_fault"),
              ElementsAre(Pair("_Z3getPKfx", 4), Pair("_Z7get_rowPKfxx", 7),
                          Pair("_Z10gather_onePKfPKxi", 10), Pair("", 14)));
  EXPECT_EQ(chain_at_fault("jit_triton").at(0).second, 11U);
}

}  // namespace
}  // namespace cudaext::test
