#include "symbols/locations.h"

#include <charconv>

#include "symbols/host_abi.h"

namespace cudaext {
namespace {

/// DW_AT_address_class.
enum Space : u8 {
  kUnspecified = 0,
  kConstant = 4,
  kGlobal = 5,
  kLocal = 6,
  kParameter = 7,
  kShared = 8,
  kGeneric = 12,
};

/// A register operand spells a name in big-endian bytes ("%r1", "R4"), or is a Home's code.
std::string register_name(u64 operand) {
  if (operand >> 24 == Home::kRegister) return "R" + std::to_string(operand & 0xff'ffff);
  std::string name;
  for (; operand != 0; operand >>= 8) name.insert(name.begin(), static_cast<char>(operand));
  return name;
}

/// The number that an operation pushes, if that is all it does.
std::optional<u64> literal(const Die::Operation& operation) {
  if (operation.code >= DW_OP_lit0 && operation.code <= DW_OP_lit31)
    return operation.code - DW_OP_lit0;
  if (operation.code < DW_OP_const1u || operation.code > DW_OP_consts) return {};
  return operation.first;
}

/// Takes off a trailing `constu SPACE; swap; xderef`, which is another way to give the space.
void take_space(std::span<const Die::Operation>& operations, u64& space) {
  if (operations.size() < 4 || operations.back().code != DW_OP_xderef) return;
  space = literal(operations[operations.size() - 3]).value_or(kUnspecified);
  operations = operations.first(operations.size() - 3);
}

/// The sum of a run of DW_OP_plus_uconst, or nothing if there is anything else.
std::optional<u64> displacement(std::span<const Die::Operation> operations) {
  u64 sum = 0;
  for (const Die::Operation& operation : operations) {
    if (operation.code != DW_OP_plus_uconst) return {};
    sum += operation.first;
  }
  return sum;
}

/// A kernel that never changes a parameter can point a register at it, and make no copy.
bool is_used_in_place(const std::vector<Die::Decoded>* entries) {
  return entries != nullptr && !entries->empty() &&
         std::ranges::all_of(*entries, [](const Die::Decoded& entry) {
           const Die::Operation& base = entry.operations.front();
           return base.code == DW_OP_bregx && register_name(base.first).starts_with("%rd");
         });
}

Bytes relative_to(u8 dwarf_register, u64 offset) {
  return Writer().byte(DW_OP_breg0 + dwarf_register).sleb(static_cast<i64>(offset)).bytes;
}

}  // namespace

Bytes address_expression(u64 address) { return Writer().byte(DW_OP_addr).put(address).bytes; }

Bytes parameter_expression(u64 offset) { return relative_to(host::dwarf::kParameterBase, offset); }

std::optional<Home> fixed_home(const std::string& name) {
  u32 number = 0;
  const char* end = name.data() + name.size();
  if (name.size() < 2 || name[0] != 'R' || std::from_chars(&name[1], end, number).ptr != end) {
    return {};
  }
  return Home::of(Home::kRegister, number & 0xff);
}

std::optional<Bytes> LocationTranslator::in_memory(Operations operations, u64 space) const {
  const Die::Operation& base = operations.front();
  if (const std::optional<u64> value = literal(base);
      value && operations.size() == 2 && operations[1].code == DW_OP_stack_value) {
    return Writer().byte(DW_OP_const8u).put(*value).byte(DW_OP_stack_value).bytes;
  }
  const std::optional<u64> extra = displacement(operations.subspan(1));
  if (!extra) return {};
  const u64 offset = base.first + *extra;
  if (base.code == DW_OP_fbreg && function_ != nullptr) {
    return relative_to(host::dwarf::kFrameBase, offset);
  }
  if (base.code != DW_OP_addr) return {};
  if (space == kShared) return relative_to(host::dwarf::kSharedBase, offset);
  if (space == kParameter && function_ != nullptr && function_->kernel) {
    return parameter_expression(offset);
  }
  // A variable that the driver has not placed yet still has its offset in its section.
  const bool placed = offset >= host::kWindowSize;
  if (placed && (space == kGlobal || space == kConstant || space == kUnspecified)) {
    return address_expression(offset);
  }
  return {};
}

std::vector<Range> LocationTranslator::live(const Slot& slot) {
  std::vector<Range> result{{0, function_->code.high - function_->code.low}};
  for (const auto& [name, size] : slot) {
    if (fixed_home(name)) continue;
    const auto residences = module_.register_map().find(function_->name, name);
    result = intersect(result, live_ranges(residences, (size + 3) / 4));
  }
  return result;
}

// Not DW_OP_piece: gdb prints that correctly but miscompiles it in breakpoint conditions.
Bytes LocationTranslator::slot_address(const Slot& slot) {
  using namespace host::dwarf;
  const auto [found, added] = slot_numbers_.try_emplace(slot, layout_->slots.size());
  if (added) layout_->slots.push_back(slot);
  const u64 offset = host::slot_offset(found->second);
  Writer out;
  // Unless the slot is marked readable, touch the register that is never available.
  out.append(relative_to(kFrameRecord, offset + host::kSlotValueSize));
  out.byte(DW_OP_deref_size).byte(1).byte(DW_OP_bra).put(u16{3});
  out.append(relative_to(kUnavailable, 0)).byte(DW_OP_drop);
  return out.append(relative_to(kFrameRecord, offset)).bytes;
}

void LocationTranslator::in_registers(const Die::Decoded& entry, u64 size, u64 space,
                                      std::vector<Die::Encoded>& out) {
  Operations operations = entry.operations;
  take_space(operations, space);
  const Die::Operation& first = operations.front();
  Slot slot;
  Writer then;
  if (first.code == DW_OP_bregx) {  // In memory, at an address that a register holds.
    const std::string name = register_name(first.first);
    const std::optional<u64> extra = displacement(operations.subspan(1));
    if (!extra || (name != "%SP" && space != kGeneric && space != kGlobal)) return;
    slot.push_back({name, sizeof(u64)});
    then.byte(DW_OP_deref).byte(DW_OP_const8u).put(first.second + *extra).byte(DW_OP_plus);
  } else if (first.code == DW_OP_regx && operations.size() == 1) {
    if (size == 0 || size > 16) return;
    slot.push_back({register_name(first.first), static_cast<u32>(size)});
  } else {
    u64 total = 0;
    for (; operations.size() >= 2; operations = operations.subspan(2)) {
      const u64 bytes = operations[1].first;
      if (operations[0].code != DW_OP_regx || operations[1].code != DW_OP_piece || bytes > 16)
        return;
      slot.push_back({register_name(operations[0].first), static_cast<u32>(bytes)});
      total += bytes;
    }
    if (!operations.empty() || total != size || total > host::kSlotValueSize) return;
  }
  const u64 start = function_->code.low;
  const Bytes expression = Writer{slot_address(slot)}.append(then.bytes).bytes;
  for (const Range offsets : live(slot)) {
    add(entry.code & Range{start + offsets.low, start + offsets.high}, expression, out);
  }
}

void LocationTranslator::add(Range code, const Bytes& expression,
                             std::vector<Die::Encoded>& out) const {
  code = code & function_->code;
  if (code.empty()) return;
  out.push_back({{module_.address_of(code.low), module_.address_of(code.high)}, expression});
}

std::optional<Die::Value> LocationTranslator::translate(const Die& variable,
                                                        const Parameter* launch_copy) {
  const auto* entries = variable.get<std::vector<Die::Decoded>>(DW_AT_location);
  const DebugInfo& info = module_.debug_info();
  if (launch_copy != nullptr && (info.is_const(variable) || is_used_in_place(entries)))
    return parameter_expression(launch_copy->offset);
  if (entries == nullptr) return {};
  const u64 size = info.size_of(info.type_of(variable)).value_or(0);
  std::vector<Die::Encoded> list;
  for (const Die::Decoded& entry : *entries) {
    u64 space = variable.number(DW_AT_address_class);
    Operations operations = entry.operations;
    take_space(operations, space);
    const std::optional<Bytes> memory = in_memory(operations, space);
    const bool on_stack = operations.front().code == DW_OP_fbreg;
    if (memory && !on_stack && entry.code.low == 0) return *memory;
    if (function_ == nullptr) return {};
    if (memory) {
      // The stack holds nothing until the prologue has run.
      add(entry.code & Range{on_stack ? layout_->body : 0, ~u64{0}}, *memory, list);
    } else {
      in_registers(entry, size, space, list);
    }
  }
  if (launch_copy != nullptr) {
    // First, since gdb takes the first entry that matches.
    std::vector<Die::Encoded> early;
    add({0, layout_->body}, parameter_expression(launch_copy->offset), early);
    list.insert(list.begin(), early.begin(), early.end());
  }
  if (list.empty()) return {};
  return list;
}

}  // namespace cudaext
