#include "symbols/translate.h"

#include "symbols/debug_unit.h"
#include "symbols/host_abi.h"
#include "symbols/locations.h"
#include "symbols/optimized_unit.h"

namespace cudaext {
namespace {

void add_names(const Module& module, const std::set<const Function*>& functions, ElfWriter& elf,
               DwarfWriter& dwarf) {
  for (const Function* function : functions) {
    const Range code{module.address_of(function->code.low), module.address_of(function->code.high)};
    elf.add_function(function->name, code);
    dwarf.add_frame(code, function->kernel);
  }
}

Bytes finish(ElfWriter& elf, DwarfWriter& dwarf) {
  dwarf.write_to(elf);
  return elf.finish();
}

/// gdb warns of a file with no section to load. This one has no size, so it hides nothing.
ElfWriter placeholder() {
  ElfWriter elf;
  elf.add_object("", {host::kInvented, host::kInvented});
  return elf;
}

Die builtins(bool with_values) {
  constexpr u64 kUnsigned = 1;
  constexpr u64 kInt = 2;
  constexpr u64 kTriple = 3;
  Die unit{DW_TAG_compile_unit, 0, {}, {}};
  unit.set(DW_AT_name, "<CUDA built-ins>").set(DW_AT_language, u64{DW_LANG_C_plus_plus});
  const auto add_integer = [&](u64 id, const char* name, u64 encoding) {
    unit.add(DW_TAG_base_type, id)
        .set(DW_AT_name, name)
        .set(DW_AT_encoding, encoding)
        .set(DW_AT_byte_size, u64{4});
  };
  add_integer(kUnsigned, "unsigned int", DW_ATE_unsigned);
  add_integer(kInt, "int", DW_ATE_signed);
  Die& triple = unit.add(DW_TAG_structure_type, kTriple).set(DW_AT_byte_size, u64{12});
  for (const char* axis : {"x", "y", "z"}) {
    const u64 offset = 4 * triple.children.size();
    triple.add(DW_TAG_member)
        .set(DW_AT_name, axis)
        .set(DW_AT_type, Die::Reference{kUnsigned})
        .set(DW_AT_data_member_location, offset);
  }
  u64 address = host::kBuiltins;
  for (const std::string name :
       {"threadIdx", "blockIdx", "blockDim", "gridDim", "clusterIdx", "clusterDim", "warpSize"}) {
    Die& variable = unit.add(DW_TAG_variable);
    variable.set(DW_AT_name, name).set(DW_AT_external, Die::Flag{});
    variable.set(DW_AT_type, Die::Reference{name == "warpSize" ? kInt : kTriple});
    variable.set(DW_AT_location, with_values ? address_expression(address) : Bytes());
    address += 16;
  }
  return unit;
}

}  // namespace

Bytes translate(Module& module, const std::set<const Function*>& functions,
                const TranslationOptions& options) {
  ElfWriter elf;
  DwarfWriter dwarf;
  add_names(module, functions, elf, dwarf);
  if (module.level() != DebugLevel::kFull) {
    for (const DataSymbol& data : module.cubin().data_symbols()) {
      if (!data.name.starts_with('$')) elf.add_object(data.name, data.range);
    }
  }
  std::set<const Function*> rest = functions;
  write_debug_unit(module, rest, options, dwarf);
  write_optimized_unit(module, rest, options, dwarf);
  return finish(elf, dwarf);
}

Bytes translate_names(const Module& module, const std::set<const Function*>& functions) {
  ElfWriter elf;
  DwarfWriter dwarf;
  add_names(module, functions, elf, dwarf);
  return finish(elf, dwarf);
}

Bytes idle_symbols() {
  ElfWriter elf;
  DwarfWriter dwarf;
  elf.add_function("no_gpu_thread", {host::kIdlePc, host::kServicePc});
  // gdb names a caller after the byte before its return address.
  elf.add_function("cudaext_service", {host::kServicePc, host::kUnknownCallerPc - 1});
  elf.add_function("unknown_caller", {host::kUnknownCallerPc - 1, host::kIdleCode.high});
  dwarf.add_frame(host::kIdleCode, true);
  dwarf.add_unit(builtins(true), {}, {});
  return finish(elf, dwarf);
}

Bytes empty_symbols() { return placeholder().finish(); }

Bytes name_declarations(const std::set<std::string>& names) {
  ElfWriter elf;
  elf.local = true;  // So that a library's own symbols win.
  for (const std::string& name : names) elf.add_object(name, {host::kNames, host::kNames + 1});
  return elf.finish();
}

Bytes builtin_declarations() {
  ElfWriter elf = placeholder();
  DwarfWriter dwarf;
  dwarf.add_unit(builtins(false), {}, {});
  return finish(elf, dwarf);
}

}  // namespace cudaext
