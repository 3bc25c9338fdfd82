#include "support/harnesses.h"

#include "device/bulk_state.h"
#include "query/fault.h"
#include "query/scan.h"
#include "remote/packet.h"
#include "support/dump_file.h"
#include "support/made_inputs.h"
#include "support/plain_machine.h"
#include "support/real_dumps.h"
#include "symbols/translate.h"
#include "view/agent.h"

namespace cudaext::test {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken promise: ") + promise);
}

/// Runs one step that may fail without keeping the harness from the next.
template <typename Step>
void attempt(Step step) {
  try {
    step();
  } catch (const Error&) {
    return;
  }
}

/// Two modules built with -G, then two with -lineinfo.
const std::vector<Bytes>& cubins() {
  static const std::vector<Bytes> images = {cubin_bytes("call_fault"), cubin_bytes("saxpy"),
                                            cubin_bytes("inline_fault"), cubin_bytes("jit_triton")};
  return images;
}

std::vector<Bytes> linked_sections(std::string_view name) {
  std::vector<Bytes> result;
  for (const Bytes& image : cubins()) result.push_back(Cubin(image).linked(name));
  std::erase(result, Bytes{});
  return result;
}

std::vector<Bytes> dump_seeds() {
  return {SmallDump{}.build(), SmallDump{.entries = SmallDump::kOldest}.build(),
          SmallDump{.module = cubins()[2]}.build()};
}

void read_lane(Dump& dump, LaneId lane, const Grid& grid) {
  attempt([&] {
    require(dump.return_addresses(lane).size() <= Dump::kMaxCallDepth, "stacks are limited");
  });
  for (const RegisterFile file : {RegisterFile::kGeneral, RegisterFile::kUniformPredicate}) {
    attempt([&] { dump.read_register(lane, file, dump.register_count(lane.warp, file) - 1); });
  }
  for (const auto& place : {std::pair{Space::kGlobal, SmallDump::kGlobal + 4},
                            {Space::kGeneric, grid.shared_window},
                            {Space::kGeneric, grid.local_window + SmallDump::kStack},
                            {Space::kParameter, SmallDump::kParameters}}) {
    attempt([&] { dump.read_value<u64>(lane, place.first, place.second); });
  }
}

void run_dump(ByteSpan input) {
  Dump dump(file_of(input));
  Catalog catalog;
  dump.add_modules(catalog);
  for (const Warp& warp : dump.warps()) {
    require(warp.valid != 0 && (warp.active & ~warp.valid) == 0, "active lanes are valid");
    require(dump.warp(warp.id).has_value(), "a listed warp can be looked up");
    const Grid grid = dump.grid(warp.id.device, warp.grid);
    attempt([&] { dump.constant_bank(grid, 3); });
    catalog.places(warp.pc[warp.leader()]);
    read_lane(dump, {warp.id, warp.leader()}, grid);
  }
  Program program(dump, catalog);
  attempt([&] { find_fault(program, [](const Warp&) { return false; }); });
  scan(program, {}, {0, 4}, ask_stack(program));
}

void run_cubin(ByteSpan input) {
  Module module(1, {}, [input] { return Bytes(input.begin(), input.end()); });
  std::set<const Function*> loaded;
  LinkAddress previous_end = 0;
  for (const Function& function : module.functions()) {
    attempt([&] { module.cubin().stack_uses(function); });
    require(previous_end <= function.code.low && !function.code.empty(), "functions are sorted");
    previous_end = function.code.high;
    if (module.is_loaded(function)) loaded.insert(&function);
    attempt([&] { module.parameters(function); });
    attempt([&] { module.unwind_row(function.code.high - 1); });
  }
  translate_names(module, loaded);
  const Bytes symbols = translate(module, loaded, {});
  try {
    ElfFile(symbols).symbols(SHT_SYMTAB);
  } catch (const FormatError&) {
    require(false, "a translation is a well-formed ELF file");
  }
}

// Mutations of a whole cubin seldom land in its debug sections. Here the first byte picks one of
// those, and the rest replaces it.
constexpr std::array<std::pair<size_t, const char*>, 8> kDebugSections = {{
    {0, ".debug_info"},
    {0, ".debug_abbrev"},
    {0, ".debug_line"},
    {0, ".nv_debug_info_reg_sass"},
    {1, ".debug_info"},
    {1, ".debug_loc"},
    {2, ".debug_line"},
    {2, ".debug_str"},
}};

std::vector<Bytes> dwarf_seeds() {
  std::vector<Bytes> result;
  for (const auto& [index, name] : kDebugSections) {
    const Cubin cubin(cubins()[index]);
    result.push_back(Writer().byte(result.size()).append(cubin.section(name)).bytes);
  }
  return result;
}

void run_dwarf(ByteSpan input) {
  const auto choice = Reader(input, "the input").get<u8>();
  const auto& [index, name] = kDebugSections[choice % kDebugSections.size()];
  run_cubin(with_section(cubins()[index], name, input.subspan(1)));
}

void run_cfi(ByteSpan input) {
  const CallFrameInfo frames(Bytes(input.begin(), input.end()));
  for (u32 section = 0; section < 64; ++section) {
    for (const u64 offset : {0, 0x40, 0x100, 0x800}) {
      attempt([&] { frames.row(link_address(section, offset)); });
    }
  }
}

void run_line_table(ByteSpan input) {
  static const Bytes strings = Cubin(cubins()[2]).linked(".debug_str");
  const LineTable table(input, strings);
  for (const LineTable::Row* row : table.rows_in({0, ~u64{0}})) {
    require(row->file < table.files().size(), "a row's file is listed");
    const LineTable::Row* found = table.row_at(row->address);
    require(found == nullptr || found->address == row->address, "a row is found by its address");
    for (u32 depth = 1; row->caller != LineTable::kNone; row = &table.row(row->caller), ++depth) {
      require(depth <= LineTable::kMaxInlineDepth, "inline chains end");
    }
  }
}

void run_register_map(ByteSpan input) {
  const RegisterMap map(input);
  const std::string function(Reader(input, "the input").text());
  for (const char* name : {"%r1", "%r2", "%rd1", "%rd2", "%f1"}) {
    u64 previous_end = 0;
    for (const Range live : live_ranges(map.find(function, name), name[2] == 'd' ? 2 : 1)) {
      require(previous_end <= live.low && !live.empty(), "live ranges are sorted and disjoint");
      previous_end = live.high;
    }
  }
}

std::vector<Bytes> bulk_state_seeds() {
  return {bulk_reply({{.id = {0, 1, 0}, .valid = 0b101, .active = 1},
                      {.id = {0, 1, 9}, .valid = 1, .exception = 14, .error_pc = 0x100},
                      {.id = {0, 5, 2}, .valid = 0xff, .broken = true}})};
}

void run_bulk_state(ByteSpan input) {
  std::vector<Warp> warps;
  const auto block_size = [](i64) { return Dim3{64, 2, 1}; };
  decode_bulk_state(input, bulk_sizes(), {.sms = 64, .warps_per_sm = 64}, block_size, warps);
  for (const Warp& warp : warps) require(warp.valid != 0, "exited warps are left out");
}

std::vector<Bytes> packet_seeds() {
  std::vector<Bytes> result;
  for (const char* payload :
       {"m7c00,40", "M10,2:beef", "Z0,100,1;X3,220127X1,27", "z1,100,1", "Hgp1.2", "Tp1.-1",
        "vCont;r10,20:p1.2;S05:3;t;c", "qSupported:swbreak+"}) {
    result.push_back(Writer().append(bytes_in("+" + frame_packet(payload))).bytes);
  }
  return result;
}

void run_packet(ByteSpan input) {
  const std::string text(input.begin(), input.end());
  PacketStream stream;
  for (const std::string& part : {text.substr(0, text.size() / 2), text.substr(text.size() / 2)}) {
    stream.feed(part);
    while (const std::optional<std::string> payload = stream.next()) {
      require(payload->size() <= PacketStream::kMaxPacket, "packets are limited");
    }
  }
  // Few mutations keep the checksum, so the payload is parsed whatever that says.
  const Request request = parse_request(std::string_view(text).substr(text.find('$') + 1));
  require(request.kind != Request::kWriteMemory || request.data.size() == request.size,
          "a write has all its data");
}

std::vector<Bytes> bytecode_seeds() {
  return {{0x26, 0, 6, 0x22, 4, 0x02, 0x19, 0x16, 32, 0x23, 3, 200, 0x13, 0x27},
          {0x22, 9, 0x22, 1, 0x03, 0x28, 0x20, 0, 2, 0x22, 3, 0x05, 0x27},
          {0x22, 0, 0x19, 0x81, 0x22, 7, 0x80, 0x32, 1, 0x33, 0x8b, 0x88, 0x84, 0x87, 0x27}};
}

void run_bytecode(ByteSpan input) {
  PlainMachine machine;
  machine.registers = {{6, 0}};
  machine.memory.assign(64, 0x7f);
  evaluate(input, machine);
}

constexpr std::array kHarnesses = {
    Harness{"dump", dump_seeds, run_dump},
    Harness{"cubin", [] { return cubins(); }, run_cubin},
    Harness{"dwarf", dwarf_seeds, run_dwarf},
    Harness{"cfi", [] { return linked_sections(".debug_frame"); }, run_cfi},
    Harness{"line_table", [] { return linked_sections(".debug_line"); }, run_line_table},
    Harness{"register_map", [] { return linked_sections(".nv_debug_info_reg_sass"); },
            run_register_map},
    Harness{"bulk_state", bulk_state_seeds, run_bulk_state},
    Harness{"packet", packet_seeds, run_packet},
    Harness{"bytecode", bytecode_seeds, run_bytecode},
};

}  // namespace

std::span<const Harness> harnesses() { return kHarnesses; }

}  // namespace cudaext::test
