#include "symbols/debug_unit.h"

#include "sass/instruction.h"
#include "symbols/host_abi.h"
#include "symbols/locations.h"

namespace cudaext {
namespace {

// For this producer alone, gdb puts both `break` and `step` at a function's second line row.
constexpr const char* kProducer = "clang version 17 (cudaext, from nvcc -G)";

bool is_class(const Die& die) {
  return die.tag == DW_TAG_structure_type || die.tag == DW_TAG_class_type ||
         die.tag == DW_TAG_union_type;
}

bool is_scope(const Die& die) {
  return die.tag == DW_TAG_lexical_block || die.tag == DW_TAG_inlined_subroutine;
}

bool is_variable(const Die& die) {
  return die.tag == DW_TAG_variable || die.tag == DW_TAG_formal_parameter;
}

/// Notes which 8-byte halves of a small result hold anything but floating-point numbers.
void mark_integers(const DebugInfo& info, const Die* type, u64 offset, int& budget,
                   std::array<bool, 2>& is_float) {
  if (type == nullptr || offset >= host::remote::kLargestRegisterResult || --budget < 0) return;
  const std::string name = type->text(DW_AT_name);
  if (type->number(DW_AT_encoding) == DW_ATE_float || name == "__half" || name == "__nv_bfloat16") {
    return;
  }
  if (is_class(*type)) {
    for (const Die& member : type->children) {
      const auto* place = member.get<std::vector<Die::Decoded>>(DW_AT_data_member_location);
      const u64 at = place != nullptr && !place->empty()
                         ? place->front().operations.front().first
                         : member.number(DW_AT_data_member_location);
      if (member.tag != DW_TAG_member && member.tag != DW_TAG_inheritance) continue;
      mark_integers(info, info.type_of(member), offset + at, budget, is_float);
    }
  } else if (type->tag == DW_TAG_array_type) {
    const u64 step = std::max<u64>(1, info.size_of(info.type_of(*type)).value_or(1));
    for (u64 at = 0; at < std::min<u64>(16, info.size_of(type).value_or(0)); at += step) {
      mark_integers(info, info.type_of(*type), offset + at, budget, is_float);
    }
  } else {
    is_float[offset / 8] = false;
  }
}

class DebugUnit {
 public:
  DebugUnit(Module& module, std::set<const Function*>& functions, const TranslationOptions& options)
      : module_(module), info_(module.debug_info()), wanted_(functions), unit_(module, options) {}

  void write(DwarfWriter& out) {
    for (const Die& unit : info_.units()) {
      for (const Die& die : unit.children) {
        if (is_class(die)) unit_.reserve_class(die.text(DW_AT_name));
      }
    }
    for (const Die& unit : info_.units()) {
      line_program_ = unit.number(DW_AT_stmt_list);
      for (const Die& die : unit.children) add_top_level(die);
    }
    unit_.write(kProducer, out);
  }

 private:
  void add_top_level(const Die& die) {
    LocationTranslator locations(module_, nullptr, nullptr);
    if (die.get<Die::Address>(DW_AT_low_pc) != nullptr) return add_function(die);
    if (die.tag == DW_TAG_namespace) {
      for (const Die& child : die.children) add_top_level(child);
      return;
    }
    // A declaration, such as threadIdx's, would hide the definition that we supply.
    if (die.tag == DW_TAG_variable && die.get<Die::Flag>(DW_AT_declaration) != nullptr) return;
    std::string linkage = die.text(die.tag == DW_TAG_subprogram ? DW_AT_linkage_name : DW_AT_name);
    // A virtual table or a guard would take the name of the class or variable that it is for.
    if (!linkage.starts_with("_Z") || linkage.starts_with("_ZT") || linkage.starts_with("_ZG"))
      linkage.clear();
    unit_.add(copy(die, locations), linkage);
  }

  void add_function(const Die& die) {
    const Function* function = module_.function_at(die.get<Die::Address>(DW_AT_low_pc)->value);
    if (die.tag != DW_TAG_subprogram || wanted_.erase(function) == 0) return add_local_types(die);
    FrameLayout& layout = module_.layouts[function] = {};
    layout.body = find_body(die, *function);
    layout.result_size = info_.size_of(info_.type_of(die)).value_or(0);
    layout.result_is_float = {true, true};
    int budget = 256;
    mark_integers(info_, info_.type_of(die), 0, budget, layout.result_is_float);

    LocationTranslator locations(module_, function, &layout);
    Die result = copy_attributes(die);
    const std::map<const Die*, Parameter> launch = match_parameters(die, *function);
    for (const Die& child : die.children) {
      const auto passed = launch.find(&child);
      result.children.push_back(
          copy(child, locations, passed != launch.end() ? &passed->second : nullptr));
    }
    unit_.place(result, *function, layout.body);
    for (const Die& nested : std::exchange(nested_functions_, {})) add_function(nested);
    unit_.add(std::move(result), die.text(DW_AT_linkage_name));
  }

  /// The compiler leaves some unused parameters out. One is matched to the launch's only if
  /// counting from the first and from the last gives the same answer.
  std::map<const Die*, Parameter> match_parameters(const Die& kernel, const Function& function) {
    std::vector<const Die*> named;
    for (const Die& child : kernel.children) {
      if (child.tag == DW_TAG_formal_parameter) named.push_back(&child);
    }
    const std::span<const Parameter> launch = module_.parameters(function);
    std::vector<Parameter> passed(launch.begin(), launch.end());
    const auto in_order = [&] {
      std::map<const Die*, Parameter> matches;
      auto next = passed.begin();
      for (const Die* die : named) {
        next = std::find_if(next, passed.end(), [&](Parameter it) { return fits(*die, it); });
        if (next == passed.end()) return decltype(matches)();
        matches[die] = *next++;
      }
      return matches;
    };
    std::map<const Die*, Parameter> matches = in_order();
    std::ranges::reverse(named);
    std::ranges::reverse(passed);
    std::map<const Die*, Parameter> backwards = in_order();
    std::erase_if(matches,
                  [&](const auto& it) { return backwards[it.first].offset != it.second.offset; });
    return matches;
  }

  bool fits(const Die& die, Parameter passed) const {
    const auto* place = die.get<std::vector<Die::Decoded>>(DW_AT_location);
    if (place != nullptr && place->size() == 1 && place->front().operations.size() == 1 &&
        place->front().operations.front().code == DW_OP_addr) {
      return place->front().operations.front().first == passed.offset;
    }
    return info_.size_of(info_.type_of(die)) == passed.size;
  }

  /// Other functions can use the types that are declared inside one that is left out.
  void add_local_types(const Die& die) {
    for (const Die& child : die.children) {
      if (is_scope(child)) {
        add_local_types(child);
      } else if (!is_variable(child) && child.tag != DW_TAG_label) {
        add_top_level(child);
      }
    }
  }

  LinkAddress find_body(const Die& die, const Function& function) {
    LinkAddress body = function.code.high;
    for (const LineTable::Row* row : module_.lines().rows_in(function.code)) {
      if (row->address > function.code.low) body = std::min(body, row->address);
    }
    // A function on one line has one row. Its body starts at its first block, or else where the
    // last of its arguments has reached the register that names it.
    if (body != function.code.high) return body;
    body = function.code.low;
    for (const Die& child : die.children) {
      const auto* start = child.get<Die::Address>(DW_AT_low_pc);
      if (start != nullptr && function.code.contains(start->value)) return start->value;
      if (child.tag != DW_TAG_formal_parameter) continue;
      FrameLayout trial;
      const auto location = LocationTranslator(module_, &function, &trial).translate(child);
      const auto* list = location ? std::get_if<std::vector<Die::Encoded>>(&*location) : nullptr;
      if (list == nullptr) continue;
      const u64 offset = list->front().code.low - module_.address_of(function.code.low);
      body =
          std::max(body, trial.slots.empty() ? last_spill(function) : function.code.low + offset);
    }
    return body;
  }

  /// Just past the first run of stores, which is how a prologue copies a by-value argument.
  LinkAddress last_spill(const Function& function) {
    LinkAddress end = function.code.low;
    Reader code(module_.cubin().code(section_of(end)), "a function");
    for (LinkAddress at = end; at + kInstructionSize < function.code.high; at += kInstructionSize) {
      code.seek(static_cast<u32>(at));
      const auto access = sass::Instruction(code, module_.architecture()).memory_access();
      if (!access || access->space != sass::Access::kGeneric) continue;
      if (access->kind != sass::Access::kStore) break;
      end = at + kInstructionSize;
    }
    return end;
  }

  Die copy(const Die& die, LocationTranslator& locations, const Parameter* launch = nullptr) {
    if (const char* base = small_float(die)) return float_alias(die, base);
    Die result = copy_attributes(die);
    // nvcc describes a base class as a member, with a name of its own making.
    if (die.tag == DW_TAG_member && die.text(DW_AT_name).starts_with("__b_")) {
      result.tag = DW_TAG_inheritance;
      result.remove(DW_AT_name);
    }
    if (is_variable(die)) {
      result.remove(DW_AT_linkage_name);
      if (auto location = locations.translate(die, launch)) result.set(DW_AT_location, *location);
      // `info locals` leaves out a constant that is given as bytes.
      if (const auto* bytes = die.get<Bytes>(DW_AT_const_value)) {
        result.remove(DW_AT_const_value);
        result.set(DW_AT_location,
                   Writer().byte(DW_OP_implicit_value).uleb(bytes->size()).append(*bytes).bytes);
      }
    }
    for (const Die& child : die.children) {
      if (child.tag == DW_TAG_subprogram && child.get<Die::Address>(DW_AT_low_pc) != nullptr) {
        nested_functions_.push_back(child);
      } else {
        result.children.push_back(copy(child, locations));
      }
    }
    if (die.tag == DW_TAG_enumeration_type) rename_enumerators(result);
    return result;
  }

  Die copy_attributes(const Die& die) {
    Die result{die.tag, die.id, {}, {}};
    for (const auto& [name, value] : die.attributes) {
      if (name == DW_AT_address_class || name == DW_AT_location || name == DW_AT_sibling) continue;
      Die::Value translated = value;
      if (const auto* address = std::get_if<Die::Address>(&value)) {
        translated = Die::Address{module_.address_of(address->value)};
      } else if (auto* ranges = std::get_if<std::vector<Range>>(&translated)) {
        for (Range& code : *ranges)
          code = {module_.address_of(code.low), module_.address_of(code.high)};
      } else if (const auto* place = std::get_if<std::vector<Die::Decoded>>(&value)) {
        if (place->empty() || place->front().operations.front().code != DW_OP_plus_uconst) continue;
        translated = place->front().operations.front().first;
      } else if (name == DW_AT_decl_file || name == DW_AT_call_file) {
        translated = unit_.file_number(module_.lines().file_index(line_program_, die.number(name)));
      }
      result.attributes.push_back({name, std::move(translated)});
    }
    return result;
  }

  /// The name under which gdb knows the format of CUDA's 16-bit floats, which are structs.
  static const char* small_float(const Die& die) {
    if (!is_class(die) || die.number(DW_AT_byte_size) != 2) return nullptr;
    if (die.text(DW_AT_name) == "__half") return "_Float16";
    return die.text(DW_AT_name) == "__nv_bfloat16" ? "__bf16" : nullptr;
  }

  Die float_alias(const Die& die, const char* format) {
    Die base{DW_TAG_base_type, unit_.fresh_id(), {}, {}};
    base.set(DW_AT_name, format)
        .set(DW_AT_encoding, u64{DW_ATE_float})
        .set(DW_AT_byte_size, u64{2});
    Die alias{DW_TAG_typedef, die.id, {}, {}};
    alias.set(DW_AT_name, die.text(DW_AT_name)).set(DW_AT_type, Die::Reference{base.id});
    unit_.add(std::move(base));
    return alias;
  }

  /// An enumerator's mangled name includes its enum's only if that is an `enum class`.
  static void rename_enumerators(Die& type) {
    const std::string own = qualify(type.text(DW_AT_name)).leaf;
    for (Die& enumerator : type.children) {
      const QualifiedName name = qualify(enumerator.text(DW_AT_name));
      if (!name.scopes.empty() && name.scopes.back() == own)
        type.set(DW_AT_enum_class, Die::Flag{});
      enumerator.set(DW_AT_name, name.leaf);
    }
  }

  Module& module_;
  const DebugInfo& info_;
  std::set<const Function*>& wanted_;
  UnitBuilder unit_;
  u64 line_program_ = 0;
  std::vector<Die> nested_functions_;
};

}  // namespace

void write_debug_unit(Module& module, std::set<const Function*>& functions,
                      const TranslationOptions& options, DwarfWriter& out) {
  DebugUnit(module, functions, options).write(out);
}

}  // namespace cudaext
