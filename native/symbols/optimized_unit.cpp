#include "symbols/optimized_unit.h"

#include <tuple>

#include "symbols/locations.h"
#include "symbols/parameter_types.h"

namespace cudaext {
namespace {

class OptimizedUnit {
 public:
  OptimizedUnit(Module& module, const TranslationOptions& options)
      : module_(module), lines_(module.lines()), unit_(module, options) {}

  void add_function(const Function& function) {
    Die die = named(function.name, 0);
    u64 ordinal = 0;
    const std::vector<ParameterType> types = kernel_parameter_types(module_, function);
    for (const Parameter& parameter : module_.parameters(function)) {
      const ParameterType& type = types[ordinal];
      die.add(DW_TAG_formal_parameter)
          .set(DW_AT_name, "param_" + std::to_string(ordinal++))
          .set(DW_AT_type,
               Die::Reference{type.name.empty() ? raw_type(parameter.size) : known_type(type)})
          .set(DW_AT_location, parameter_expression(parameter.offset));
    }
    Call root;
    const auto rows = lines_.rows_in(function.code);
    for (const LineTable::Row* row : rows) {
      const Range code = Range{row->address, row->end} & function.code;
      if (!code.empty())
        enter(root, *row, {module_.address_of(code.low), module_.address_of(code.high)});
    }
    if (!rows.empty()) {
      die.set(DW_AT_decl_file, unit_.file_number(rows.front()->file))
          .set(DW_AT_decl_line, u64{rows.front()->line});
    }
    add_calls(root, die);
    unit_.place(die, function, 0);
    unit_.add(std::move(die), function.name);
  }

  void write(DwarfWriter& out) { unit_.write("cudaext, from optimised GPU code", out); }

 private:
  /// An inlined call: its code, and the calls inside it by file, line and callee.
  struct Call {
    std::vector<Range> code;
    std::map<std::tuple<u32, u32, std::string>, Call> inner;
  };

  /// Gives `code` to each call in the chain that leads to `row`, and returns the innermost.
  Call& enter(Call& root, const LineTable::Row& row, Range code) {
    if (row.caller == LineTable::kNone) return root;
    const LineTable::Row& site = lines_.row(row.caller);
    Call& call = enter(root, site, code).inner[{site.file, site.line, row.inlined}];
    if (!call.code.empty() && call.code.back().high == code.low) {
      call.code.back().high = code.high;
    } else {
      call.code.push_back(code);
    }
    return call;
  }

  void add_calls(const Call& outer, Die& into) {
    for (const auto& [site, call] : outer.inner) {
      const auto& [file, line, name] = site;
      Die& die = into.add(DW_TAG_inlined_subroutine);
      die.set(DW_AT_abstract_origin, Die::Reference{inlined_function(name)})
          .set(DW_AT_ranges, call.code)
          .set(DW_AT_call_file, unit_.file_number(file))
          .set(DW_AT_call_line, u64{line});
      add_calls(call, die);
    }
  }

  static Die named(const std::string& linkage_name, u64 id) {
    Die die{DW_TAG_subprogram, id, {}, {}};
    die.set(DW_AT_name, linkage_name).set(DW_AT_external, Die::Flag{});
    return std::move(die.set(DW_AT_linkage_name, linkage_name));
  }

  u64 inlined_function(const std::string& name) {
    const auto [found, added] = inlined_.try_emplace(name, unit_.fresh_id());
    if (added) {
      unit_.add(std::move(named(name, found->second).set(DW_AT_inline, u64{DW_INL_inlined})), name);
    }
    return found->second;
  }

  u64 known_type(const ParameterType& known) {
    const auto [found, added] =
        known_types_.try_emplace({known.name, known.pointer}, unit_.fresh_id());
    if (!added) return found->second;
    Die type{
        known.pointer ? u16{DW_TAG_pointer_type} : u16{DW_TAG_base_type}, found->second, {}, {}};
    if (known.pointer) {
      type.set(DW_AT_type, Die::Reference{known_type({known.name, known.encoding, known.size})});
    } else {
      type.set(DW_AT_name, known.name).set(DW_AT_encoding, u64{known.encoding});
    }
    unit_.add(std::move(type.set(DW_AT_byte_size, known.pointer ? sizeof(u64) : u64{known.size})));
    return found->second;
  }

  /// Where nothing says what a parameter is, it prints as bits: in hex if it could be a pointer.
  u64 raw_type(u64 size) {
    const auto [found, added] = raw_types_.try_emplace(size, unit_.fresh_id());
    if (!added) return found->second;
    Die type{DW_TAG_base_type, found->second, {}, {}};
    if (size == 8) {
      type.tag = DW_TAG_pointer_type;
      type.set(DW_AT_byte_size, size);
    } else if (size == 1 || size == 2 || size == 4) {
      type.set(DW_AT_name, "raw" + std::to_string(size * 8))
          .set(DW_AT_encoding, u64{DW_ATE_unsigned})
          .set(DW_AT_byte_size, size);
    } else {
      const u64 element = size % 8 == 0 ? 8 : (size % 4 == 0 ? 4 : 1);
      type.tag = DW_TAG_array_type;
      type.set(DW_AT_type, Die::Reference{raw_type(element)});
      type.add(DW_TAG_subrange_type).set(DW_AT_count, size / element);
    }
    unit_.add(std::move(type));
    return found->second;
  }

  Module& module_;
  const LineTable& lines_;
  UnitBuilder unit_;
  std::map<std::string, u64> inlined_;
  std::map<u64, u64> raw_types_;
  std::map<std::pair<std::string, bool>, u64> known_types_;
};

}  // namespace

void write_optimized_unit(Module& module, const std::set<const Function*>& functions,
                          const TranslationOptions& options, DwarfWriter& out) {
  OptimizedUnit unit(module, options);
  for (const Function* function : functions) {
    // Under -G these are the compiler's helpers, which `step` should pass over.
    if (module.level() != DebugLevel::kFull || function->kernel ||
        module.lines().row_at(function->code.low) != nullptr) {
      unit.add_function(*function);
    }
  }
  unit.write(out);
}

}  // namespace cudaext
