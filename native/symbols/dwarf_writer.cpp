#include "symbols/dwarf_writer.h"

#include "symbols/host_abi.h"

namespace cudaext {
namespace {

constexpr u16 kVersion = 4;

/// Reserves a 32-bit length and fills it in when the scope ends.
class Length {
 public:
  explicit Length(Writer& out) : out_(out), start_(out.put(u32{0}).size()) {}
  Length(const Length&) = delete;
  Length& operator=(const Length&) = delete;
  ~Length() { out_.patch(start_ - 4, static_cast<u32>(out_.size() - start_)); }

 private:
  Writer& out_;
  u64 start_;
};

}  // namespace

void DwarfWriter::add_unit(Die unit, const std::vector<std::string>& files,
                           const std::vector<Sequence>& sequences) {
  unit.set(DW_AT_stmt_list, lines_.size());
  write_lines(files, sequences);
  offsets_.clear();
  references_.clear();
  collect_ids(unit);
  const u64 start = info_.size();
  const Length length(info_);
  info_.put(kVersion).put(u32{0}).byte(sizeof(u64));
  write_die(unit);
  for (const auto& [position, id] : references_) {
    info_.patch(position, static_cast<u32>(offsets_[id] - start));
  }
}

void DwarfWriter::write_lines(const std::vector<std::string>& files,
                              const std::vector<Sequence>& sequences) {
  const Length length(lines_);
  lines_.put(kVersion);
  {
    const Length header(lines_);
    // Unit, operations per instruction, is_stmt, line base, line range, then the first special
    // opcode and the operand counts of those before it.
    lines_.append(Bytes{1, 1, 1, 0, 1, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1}).byte(0);
    for (const std::string& file : files) lines_.text(file).uleb(0).uleb(0).uleb(0);
    lines_.byte(0);
  }
  for (const Sequence& sequence : sequences) {
    if (sequence.lines.empty()) continue;
    Line last{sequence.lines.front().address, 1, 1};
    lines_.byte(0).uleb(9).byte(DW_LNE_set_address).put(last.address);
    for (const Line& line : sequence.lines) {
      if (line.file != last.file) lines_.byte(DW_LNS_set_file).uleb(line.file);
      lines_.byte(DW_LNS_advance_pc).uleb(line.address - last.address);
      lines_.byte(DW_LNS_advance_line).sleb(i64{line.line} - last.line).byte(DW_LNS_copy);
      last = line;
    }
    lines_.byte(DW_LNS_advance_pc).uleb(sequence.end - last.address);
    lines_.byte(0).uleb(1).byte(DW_LNE_end_sequence);
  }
}

void DwarfWriter::collect_ids(const Die& die) {
  if (die.id != 0) offsets_[die.id] = 0;
  for (const Die& child : die.children) collect_ids(child);
}

u16 DwarfWriter::write_value(const Die::Attribute& attribute, Writer& out) {
  const Die::Value& value = attribute.value;
  if (const auto* number = std::get_if<u64>(&value)) {
    if (attribute.name == DW_AT_stmt_list) {
      out.put(static_cast<u32>(*number));
      return DW_FORM_sec_offset;
    }
    out.uleb(*number);
    return DW_FORM_udata;
  }
  if (const auto* number = std::get_if<i64>(&value)) {
    out.sleb(*number);
    return DW_FORM_sdata;
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    out.text(*text);
    return DW_FORM_string;
  }
  if (const auto* address = std::get_if<Die::Address>(&value)) {
    out.put(address->value);
    return DW_FORM_addr;
  }
  if (const auto* reference = std::get_if<Die::Reference>(&value)) {
    if (!offsets_.contains(reference->id)) return 0;
    references_.emplace_back(out.size(), reference->id);
    out.put(u32{0});
    return DW_FORM_ref4;
  }
  if (const auto* expression = std::get_if<Bytes>(&value)) {
    out.uleb(expression->size()).append(*expression);
    return attribute.name == DW_AT_const_value ? DW_FORM_block : DW_FORM_exprloc;
  }
  if (const auto* list = std::get_if<std::vector<Die::Encoded>>(&value)) {
    out.put(static_cast<u32>(locations_.size()));
    for (const auto& [code, expression] : *list) {
      locations_.put(code).put(static_cast<u16>(expression.size())).append(expression);
    }
    locations_.put(Range{});
    return DW_FORM_sec_offset;
  }
  if (const auto* list = std::get_if<std::vector<Range>>(&value)) {
    out.put(static_cast<u32>(ranges_.size()));
    for (const Range code : *list) ranges_.put(code);
    ranges_.put(Range{});
    return DW_FORM_sec_offset;
  }
  return std::holds_alternative<Die::Flag>(value) ? DW_FORM_flag_present : 0;
}

void DwarfWriter::write_die(const Die& die) {
  Writer shape;
  Writer values;
  const size_t first_reference = references_.size();
  shape.uleb(die.tag).byte(die.children.empty() ? DW_CHILDREN_no : DW_CHILDREN_yes);
  for (const Die::Attribute& attribute : die.attributes) {
    if (const u16 form = write_value(attribute, values)) shape.uleb(attribute.name).uleb(form);
  }
  const auto [known, added] = codes_.try_emplace(shape.bytes, codes_.size() + 1);
  if (added) abbreviations_.uleb(known->second).append(shape.bytes).put(u16{0});
  if (die.id != 0) offsets_[die.id] = info_.size();
  info_.uleb(known->second);
  for (size_t i = first_reference; i < references_.size(); ++i) {
    references_[i].first += info_.size();
  }
  info_.append(values.bytes);
  for (const Die& child : die.children) write_die(child);
  if (!die.children.empty()) info_.byte(0);
}

void DwarfWriter::add_frame(Range code, bool outermost) {
  using namespace host::dwarf;
  if (frames_.size() == 0) {
    const Length common(frames_);
    frames_.put(~u32{0}).byte(1).text("").uleb(1).sleb(-8).byte(kPc);
    frames_.byte(DW_CFA_def_cfa).uleb(kFrameRecord).uleb(host::kRecordSize);
    frames_.byte(DW_CFA_offset | kPc).uleb(host::kRecordSize / 8);
    frames_.byte(DW_CFA_offset | kFrameBase).uleb(host::kRecordSize / 8 - 1);
    frames_.byte(DW_CFA_same_value).uleb(kSharedBase).align(8);
  }
  const Length entry(frames_);
  frames_.put(u32{0}).put(code.low).put(code.high - code.low);
  if (outermost) frames_.byte(DW_CFA_undefined).uleb(kPc);
  frames_.align(8);
}

void DwarfWriter::write_to(ElfWriter& elf) {
  elf.add_section(".debug_info", info_.bytes);
  elf.add_section(".debug_abbrev", abbreviations_.byte(0).bytes);
  elf.add_section(".debug_line", lines_.bytes);
  elf.add_section(".debug_loc", locations_.bytes);
  elf.add_section(".debug_ranges", ranges_.bytes);
  elf.add_section(".debug_frame", frames_.bytes);
}

}  // namespace cudaext
