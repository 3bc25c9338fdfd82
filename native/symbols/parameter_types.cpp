#include "symbols/parameter_types.h"

#include "symbols/names.h"

namespace cudaext {
namespace {

struct BaseType {
  std::string_view name;
  u8 encoding;
  u32 size;
};
// Not the characters: gdb would print a pointer to them as text.
constexpr auto kBaseTypes = std::to_array<BaseType>({
    {"float", DW_ATE_float, 4},
    {"double", DW_ATE_float, 8},
    {"bool", DW_ATE_boolean, 1},
    {"short", DW_ATE_signed, 2},
    {"int", DW_ATE_signed, 4},
    {"long", DW_ATE_signed, 8},
    {"long long", DW_ATE_signed, 8},
    {"unsigned short", DW_ATE_unsigned, 2},
    {"unsigned int", DW_ATE_unsigned, 4},
    {"unsigned long", DW_ATE_unsigned, 8},
    {"unsigned long long", DW_ATE_unsigned, 8},
});

ParameterType from_spelling(std::string_view spelling, u32 size) {
  const auto strip = [&](std::string_view suffix) {
    const bool there = spelling.ends_with(suffix);
    if (there) spelling.remove_suffix(suffix.size());
    return there;
  };
  const bool pointer = strip("*");
  strip(" const");
  const auto base = std::ranges::find(kBaseTypes, spelling, &BaseType::name);
  if (base == kBaseTypes.end() || size != (pointer ? sizeof(u64) : base->size)) return {};
  return {std::string(base->name), base->encoding, base->size, pointer};
}

/// PTX tells floats from the rest, in lines such as `.param .f32 KERNEL_param_2,`.
std::string spelling_in_ptx(std::string_view ptx, const std::string& kernel, size_t ordinal) {
  const std::string name = " " + kernel + "_param_" + std::to_string(ordinal);
  for (size_t at = 0; (at = ptx.find(name, at)) != std::string_view::npos; at += name.size()) {
    const std::string_view next = ptx.substr(at + name.size(), 1);
    if (!next.empty() && std::isdigit(static_cast<unsigned char>(next[0])) != 0) continue;
    if (ptx.substr(0, at).ends_with(".f32")) return "float";
    return ptx.substr(0, at).ends_with(".f64") ? "double" : "";
  }
  return "";
}

}  // namespace

std::vector<ParameterType> kernel_parameter_types(Module& module, const Function& kernel) {
  const std::span<const Parameter> parameters = module.parameters(kernel);
  if (parameters.empty()) return {};
  std::vector<std::string> spellings = parameter_types(kernel.name);
  // A tagged name is Numba's, whose one array is many parameters.
  if (spellings.size() != parameters.size() || qualify(kernel.name).tagged) {
    const ByteSpan text = module.cubin().section(".nv_debug_ptx_txt");
    const std::string_view ptx(reinterpret_cast<const char*>(text.data()), text.size());
    const size_t entry = std::min(ptx.find(".entry " + kernel.name + "("), ptx.size());
    spellings.clear();
    while (spellings.size() < parameters.size()) {
      spellings.push_back(spelling_in_ptx(ptx.substr(entry), kernel.name, spellings.size()));
    }
  }
  std::vector<ParameterType> types;
  for (const Parameter& parameter : parameters) {
    types.push_back(from_spelling(spellings[types.size()], parameter.size));
  }
  return types;
}

}  // namespace cudaext
