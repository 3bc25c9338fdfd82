#include "symbols/cfi.h"

#include <dwarf.h>

#include <set>

namespace cudaext {
namespace {

constexpr const char* kSubject = "the call frame information";
constexpr size_t kMaxRemembered = 64;
using Rule = UnwindRow::Rule;

struct Record {
  Reader body;  ///< What follows the CIE id or pointer.
  std::optional<u64> common;
};

Record read_record(Reader& section) {
  u64 length = section.get<u32>();
  const bool wide = length == 0xffff'ffff;
  if (wide) length = section.get<u64>();
  Reader body = section.slice(length);
  if (length == 0) return {body, {}};
  const u64 id = wide ? body.get<u64>() : body.get<u32>();
  if (id == (wide ? ~u64{0} : 0xffff'ffff)) return {body, {}};
  return {body, id};
}

class Interpreter {
 public:
  Interpreter(Reader common, u64 start, u64 target) : location_(start), target_(target) {
    const auto version = common.get<u8>();
    if (!common.text().empty()) common.fail("has an unknown augmentation");
    if (version >= 4) common.take(2);
    code_unit_ = common.uleb();
    data_unit_ = common.sleb();
    row.return_address = {static_cast<u32>(version == 1 ? common.get<u8>() : common.uleb())};
    run(common);
    initial_ = row.rules;
  }

  void run(Reader program) {
    while (understood && !program.done() && location_ <= target_) execute(program);
  }

  UnwindRow row;
  bool understood = true;

 private:
  i64 scaled(u64 factor) const { return static_cast<i64>(factor * data_unit_); }
  // ptxas writes backward moves as a 32-bit wrap-around within the section.
  void advance(u64 units) {
    location_ =
        link_address(section_of(location_), static_cast<u32>(location_ + units * code_unit_));
  }
  void restore(Home home) { row.rules[home] = initial_[home]; }

  /// Optimised code saves registers at `bregx`, and returns to `addr; bregx; plus`.
  void describe(Home subject, bool is_value, Reader expression) {
    Rule& rule = row.rules[subject] = {};
    auto op = expression.get<u8>();
    const bool added_to_address = op == DW_OP_addr;
    if (added_to_address) op = (expression.get<u64>(), expression.get<u8>());
    if (op != DW_OP_bregx) return;
    const Home base{static_cast<u32>(expression.uleb())};
    const i64 offset = expression.sleb();
    if (!is_value && !added_to_address && expression.done()) rule = {Rule::kSavedAt, offset, base};
    if (is_value && added_to_address && offset == 0 && subject == row.return_address) {
      row.return_address = base;
      row.return_is_offset = true;
    }
  }

  void execute(Reader& in) {
    const auto home = [&] { return Home{static_cast<u32>(in.uleb())}; };
    const auto op = in.get<u8>();
    const u32 low = op & 0x3f;
    switch (op >= 0x40 ? op & 0xc0 : op) {
      case DW_CFA_nop:
        return;
      case DW_CFA_advance_loc:
        return advance(low);
      case DW_CFA_advance_loc1:
        return advance(in.get<u8>());
      case DW_CFA_advance_loc2:
        return advance(in.get<u16>());
      case DW_CFA_advance_loc4:
        return advance(in.get<u32>());
      case DW_CFA_restore:
        return restore({low});
      case DW_CFA_restore_extended:
        return restore(home());
      case DW_CFA_def_cfa:
        row.cfa_base = home();
        [[fallthrough]];
      case DW_CFA_def_cfa_offset:
        row.cfa_offset = static_cast<i64>(in.uleb());
        return;
      case DW_CFA_def_cfa_register:
        row.cfa_base = home();
        return;
      case DW_CFA_remember_state:
        if (remembered_.size() == kMaxRemembered) in.fail("nests too deeply");
        return remembered_.push_back(row);
      case DW_CFA_restore_state:
        if (remembered_.empty()) in.fail("restores a state that it did not save");
        row = remembered_.back();
        return remembered_.pop_back();
      case DW_CFA_offset:
        row.rules[{low}] = {Rule::kSaved, scaled(in.uleb())};
        return;
      case DW_CFA_offset_extended:
      case DW_CFA_offset_extended_sf:
      case DW_CFA_register:
      case DW_CFA_same_value:
      case DW_CFA_undefined: {
        Rule& rule = row.rules[home()];
        rule = {op == DW_CFA_same_value ? Rule::kSame : Rule::kLost, 0};
        if (op == DW_CFA_offset_extended) rule = {Rule::kSaved, scaled(in.uleb())};
        if (op == DW_CFA_offset_extended_sf) rule = {Rule::kSaved, scaled(in.sleb())};
        if (op == DW_CFA_register) rule = {Rule::kMoved, home().code};
        return;
      }
      case DW_CFA_expression:
      case DW_CFA_val_expression: {
        const Home subject = home();
        return describe(subject, op == DW_CFA_val_expression, in.slice(in.uleb()));
      }
      default:
        understood = false;
    }
  }

  u64 location_;
  u64 target_;
  u64 code_unit_ = 1;
  i64 data_unit_ = 1;
  std::map<Home, Rule> initial_;
  std::vector<UnwindRow> remembered_;
};

}  // namespace

CallFrameInfo::CallFrameInfo(Bytes section) : section_(std::move(section)) {
  std::set<u64> commons;
  for (Reader reader(section_, kSubject); !reader.done();) {
    const u64 position = reader.position();
    auto [body, common] = read_record(reader);
    if (!common) {
      if (!body.done()) commons.insert(position);
      continue;
    }
    const auto start = body.get<u64>();
    const auto size = body.get<u64>();
    entries_[start] = {start + size, *common, {reader.position() - body.left(), reader.position()}};
  }
  // The device linker can leave an entry's pointer some bytes into its CIE.
  for (auto& [start, entry] : entries_) {
    const auto after = commons.upper_bound(entry.common);
    if (after != commons.begin()) entry.common = *std::prev(after);
  }
}

std::optional<UnwindRow> CallFrameInfo::row(LinkAddress address) const {
  auto found = entries_.upper_bound(address);
  if (found == entries_.begin() || address >= (--found)->second.end) return {};
  const Entry& entry = found->second;
  Reader reader(section_, kSubject);
  reader.seek(entry.common);
  Interpreter interpreter(read_record(reader).body, found->first, address);
  reader.seek(entry.program.low);
  interpreter.run(reader.slice(entry.program.high - entry.program.low));
  if (!interpreter.understood) return {};
  return interpreter.row;
}

}  // namespace cudaext
