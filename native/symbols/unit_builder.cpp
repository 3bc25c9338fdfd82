#include "symbols/unit_builder.h"

#include "symbols/inlined_calls.h"
#include "symbols/locations.h"

namespace cudaext {

void UnitBuilder::add(Die die, const std::string& linkage_name) {
  Scope* scope = &top_;
  const QualifiedName name = qualify(linkage_name);
  size_t entered = 0;
  for (; entered < name.scopes.size(); ++entered) {
    const std::string& part = name.scopes[entered];
    const bool plain = part.find_first_of("<({") == std::string::npos;
    if (part != "(anonymous namespace)" && (!plain || classes_.contains(part))) break;
    scope = &scope->inner[part];
  }
  if (!linkage_name.empty() && name.leaf != linkage_name) {
    QualifiedName rest = name;
    rest.scopes.erase(rest.scopes.begin(), rest.scopes.begin() + static_cast<i64>(entered));
    if (name.cut && die.text(DW_AT_name) != linkage_name) rest.leaf = die.text(DW_AT_name);
    die.set(DW_AT_name, rest.joined());
  }
  // gdb would show the linkage name: with nvcc's made-up scope, with tags, or still mangled.
  if (name.internal || name.tagged || name.cut) die.remove(DW_AT_linkage_name);
  // The same goes for one that is too new to demangle.
  if (name.leaf.starts_with("_Z") && die.text(DW_AT_name) != name.leaf)
    die.remove(DW_AT_linkage_name);
  scope->entries.push_back(std::move(die));
}

u64 UnitBuilder::file_number(u32 index) {
  if (index == LineTable::kNone) return 0;
  const auto [found, added] = file_numbers_.try_emplace(index, files_.size() + 1);
  if (added) {
    const std::string& path = module_.lines().files()[index];
    const auto moved = options_.sources.find(path);
    files_.push_back(moved == options_.sources.end() ? path : moved->second);
  }
  return found->second;
}

void UnitBuilder::place(Die& die, const Function& function, LinkAddress body) {
  const Range code{module_.address_of(function.code.low), module_.address_of(function.code.high)};
  die.set(DW_AT_low_pc, Die::Address{code.low}).set(DW_AT_high_pc, Die::Address{code.high});
  code_.push_back(code);
  mend_inlined_calls(die, [&](u64 address) {
    const LineTable::Row* row = module_.lines().row_at(function.code.low + (address - code.low));
    if (row == nullptr) return LineOfCode{};
    return LineOfCode{{module_.address_of(row->address), module_.address_of(row->end)},
                      file_number(row->file),
                      row->line};
  });
  module_.inlined[&function] = inlined_code(die);
  for (const Label& label : options_.labels) {
    if (!mentions(function.name, label.function) || label.offset >= code.high - code.low) continue;
    die.add(DW_TAG_label)
        .set(DW_AT_name, label.name())
        .set(DW_AT_low_pc, Die::Address{code.low + label.offset});
  }

  DwarfWriter::Sequence sequence{{}, code.high};
  for (const LineTable::Row* row : module_.lines().rows_in(function.code)) {
    const auto file = static_cast<u32>(file_number(row->file));
    sequence.lines.push_back({module_.address_of(row->address), file, row->line});
    if (row->address < body && body < row->end) {
      sequence.lines.push_back({module_.address_of(body), file, row->line});
    }
  }
  sequences_.push_back(std::move(sequence));
}

void UnitBuilder::flatten(Scope& scope, Die& into) {
  into.children = std::move(scope.entries);
  for (auto& [name, inner] : scope.inner) {
    Die& space = into.add(DW_TAG_namespace);
    if (name != "(anonymous namespace)") space.set(DW_AT_name, name);
    flatten(inner, space);
  }
}

// gdb 18 gives an address no line unless a symbol of its unit is in its section. It does not find
// the section of a function that has no linkage name, as Numba's, but it does that of a variable.
void UnitBuilder::anchor_sections(Die& unit) {
  const u64 byte = fresh_id();
  unit.add(DW_TAG_base_type, byte)
      .set(DW_AT_name, "unsigned char")
      .set(DW_AT_encoding, u64{DW_ATE_unsigned_char})
      .set(DW_AT_byte_size, u64{1});
  std::ranges::sort(code_, {}, &Range::low);
  std::optional<u64> end;
  for (const Range code : code_) {
    if (!end || code.low >= *end + ElfWriter::kSectionGap) {
      unit.add(DW_TAG_variable)
          .set(DW_AT_name, "gpu_code_at_" + hex(code.low))
          .set(DW_AT_type, Die::Reference{byte})
          .set(DW_AT_location, address_expression(code.low));
    }
    end = std::max(end.value_or(0), code.high);
  }
}

void UnitBuilder::write(const std::string& producer, DwarfWriter& out) {
  if (code_.empty()) return;
  const auto first = std::ranges::find_if(
      sequences_, [](const auto& sequence) { return !sequence.lines.empty(); });
  Die unit{DW_TAG_compile_unit, 0, {}, {}};
  unit.set(DW_AT_producer, producer)
      .set(DW_AT_language, u64{DW_LANG_C_plus_plus})
      .set(DW_AT_name, first == sequences_.end() ? "GPU module " + std::to_string(module_.id())
                                                 : files_[first->lines.front().file - 1])
      .set(DW_AT_low_pc, Die::Address{0})
      .set(DW_AT_ranges, code_);
  flatten(top_, unit);
  anchor_sections(unit);
  out.add_unit(std::move(unit), files_, sequences_);
}

}  // namespace cudaext
