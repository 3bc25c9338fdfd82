#include "symbols/cubin.h"

#include <set>

namespace cudaext {
namespace {

constexpr u8 kKernelMark = 0x10;  // in st_other
constexpr u64 kSmallestDeviceAddress = 1 << 24;

/// `.nv.info` records: u8 format, u8 attribute, u16 value; format 4 has `value` more bytes.
/// Visits those records of a .nv.info section that have a payload.
template <typename Visit>
void for_each_attribute(ByteSpan info, Visit visit) {
  constexpr u8 kSized = 4;
  for (Reader records(info, "a kernel's .nv.info"); !records.done();) {
    const auto format = records.get<u8>();
    const auto attribute = records.get<u8>();
    const auto value = records.get<u16>();
    if (format == kSized) visit(attribute, records.slice(value));
  }
}

using Calls = std::set<std::pair<u32, u32>>;  ///< The symbols of callers and their callees.

/// The graph is lists of pairs, each headed by a negative number.
Calls read_calls(ByteSpan graph) {
  // The last two pair a function with a prototype: its own, and one that it calls by a pointer.
  constexpr int kDirect = -1, kPointedTo = -2, kIndirect = -3;
  std::map<int, Calls> lists;
  int list = 0;
  for (Reader in(graph, "a call graph"); !in.done();) {
    const auto first = in.get<u32>();
    const auto second = in.get<int>();
    if (second < 0) {
      list = second;
    } else {
      lists[list].emplace(first, second);
    }
  }
  for (const auto& [caller, wanted] : lists[kIndirect]) {
    for (const auto& [callee, prototype] : lists[kPointedTo]) {
      if (prototype == wanted) lists[kDirect].emplace(caller, callee);
    }
  }
  return lists[kDirect];
}

/// The most stack in use in each function that a kernel reaches. Empty if one is recursive.
std::map<u32, u64> depths_from(u32 kernel, const Calls& calls, std::map<u32, u64>& frames) {
  std::map<u32, u64> depths, level = {{kernel, frames[kernel]}};
  for (size_t count = 0; !level.empty(); ++count) {
    if (count > depths.size()) return {};
    for (const auto& [caller, depth] : std::exchange(level, {})) {
      depths[caller] = std::max(depths[caller], depth);
      for (auto it = calls.lower_bound({caller, 0}); it != calls.end() && it->first == caller; ++it)
        level[it->second] = std::max(level[it->second], depth + frames[it->second]);
    }
  }
  return depths;
}

std::vector<Parameter> read_parameters(ByteSpan info) {
  constexpr u8 kBank = 0x0a;
  constexpr u8 kParameter = 0x17;
  constexpr u8 kLargeParameter = 0x45;  // For kernels that take more than 4 kB.
  std::map<u16, Parameter> by_ordinal;
  u32 base = 0;
  for_each_attribute(info, [&](u8 attribute, Reader payload) {
    if (attribute != kBank && attribute != kParameter && attribute != kLargeParameter) return;
    payload.get<u32>();
    const auto first = payload.get<u16>();
    const auto second = payload.get<u16>();
    if (attribute == kBank) {
      base = first;
    } else {
      const auto size = payload.get<u32>();
      by_ordinal[first] = {second, attribute == kParameter ? size >> 18 : size & 0xffff};
    }
  });
  std::vector<Parameter> result;
  for (const auto& [ordinal, parameter] : by_ordinal) {
    if (ordinal != result.size()) break;
    result.push_back({base + parameter.offset, parameter.size});
  }
  return result;
}

void put_bits(std::span<u8> bytes, u32 first, u32 count, u64 value) {
  for (u32 bit = first; bit < first + count; ++bit, value >>= 1)
    bytes[bit / 8] = (bytes[bit / 8] & ~(1U << bit % 8)) | (value & 1) << bit % 8;
}

}  // namespace

Cubin::Cubin(Bytes image) : image_(std::move(image)), elf_(image_) {
  if (elf_.header().e_machine != EM_CUDA) throw FormatError("it is not GPU code");
  symbols_ = elf_.symbols(SHT_SYMTAB);
  relocate_code();
}

// The image of lazily loaded code still has zeros where it takes the address of a variable, and
// a call's target can be spoilt.
void Cubin::relocate_code() {
  constexpr u32 kLowWord = 0x38;
  constexpr u32 kHighWord = 0x39;
  constexpr u32 kSplitTarget = 0x4b;
  for (u32 index = 0; index < elf_.sections().size(); ++index) {
    const Elf64_Shdr& header = elf_.sections()[index].header;
    // Before sm_90, those with no addend are REL.
    if ((header.sh_type != SHT_RELA && header.sh_type != SHT_REL) || !is_code(header.sh_info))
      continue;
    const ByteSpan text = code(header.sh_info);
    for (const Elf64_Rela& relocation : elf_.relocations(index)) {
      const u32 type = ELF64_R_TYPE(relocation.r_info);
      const u64 symbol = ELF64_R_SYM(relocation.r_info);
      if (symbol >= symbols_.size()) continue;
      const bool call = type == kSplitTarget && is_code(symbols_[symbol].section);
      if (type != kLowWord && type != kHighWord && !call) continue;
      if (relocation.r_offset / kInstructionSize >= text.size() / kInstructionSize ||
          relocation.r_offset % kInstructionSize != 0) {
        continue;
      }
      // Where a function will be is not known yet.
      if (is_code(symbols_[symbol].section) &&
          elf_.sections()[symbols_[symbol].section].header.sh_addr == 0) {
        continue;
      }
      const u64 address = symbols_[symbol].entry.st_value + relocation.r_addend;
      const std::span instruction(&image_[text.data() - image_.data() + relocation.r_offset],
                                  kInstructionSize);
      if (call) {
        put_bits(instruction, 16, 8, address >> 2);
        put_bits(instruction, 34, 47, address >> 10);
      } else {
        put_bits(instruction, 32, 32, type == kLowWord ? address : address >> 32);
      }
    }
  }
}

u32 Cubin::architecture() const {
  const Elf64_Ehdr& header = elf_.header();
  return (header.e_ident[EI_ABIVERSION] >= 8 ? header.e_flags >> 8 : header.e_flags) & 0xff;
}

DebugLevel Cubin::level() const {
  // Some -lineinfo tool chains emit a .debug_info too; only -G brings the register map.
  if (!section(".debug_info").empty() && elf_.find(".nv_debug_info_reg_sass") != nullptr) {
    return DebugLevel::kFull;
  }
  return section(".debug_line").empty() ? DebugLevel::kNone : DebugLevel::kLines;
}

bool Cubin::launches_from_device() const {
  return std::ranges::any_of(symbols_, [](const ElfFile::Symbol& symbol) {
    return symbol.name.find("LaunchDevice") != std::string_view::npos;
  });
}

bool Cubin::is_code(u32 section) const {
  return section != 0 && section < elf_.sections().size() &&
         (elf_.sections()[section].header.sh_flags & SHF_EXECINSTR) != 0;
}

u64 Cubin::link_value(const ElfFile::Symbol& symbol) const {
  if (!is_code(symbol.section)) return symbol.entry.st_value;
  const u64 base = elf_.sections()[symbol.section].header.sh_addr;
  return link_address(symbol.section, static_cast<u32>(symbol.entry.st_value - base));
}

std::vector<Function> Cubin::functions() const {
  std::vector<Function> result;
  for (const ElfFile::Symbol& symbol : symbols_) {
    if (ELF64_ST_TYPE(symbol.entry.st_info) != STT_FUNC || !is_code(symbol.section)) continue;
    const u64 start = link_value(symbol);
    const Range code =
        Range{start, start + symbol.entry.st_size} &
        Range{start, link_address(symbol.section, this->code(symbol.section).size())};
    // Optimised code keeps each callee inside its kernel's section, as `$kernel$callee`.
    std::string_view name = symbol.name;
    if (name.starts_with('$')) name.remove_prefix(name.rfind('$') + 1);
    if (code.empty()) continue;
    result.push_back({std::string(name), code, (symbol.entry.st_other & kKernelMark) != 0});
  }
  std::ranges::stable_sort(result, {}, [](const Function& f) { return f.code.low; });
  for (size_t i = 1; i < result.size(); ++i) {
    result[i - 1].code.high = std::min(result[i - 1].code.high, result[i].code.low);
  }
  std::erase_if(result, [](const Function& f) { return f.code.empty(); });
  return result;
}

std::vector<DataSymbol> Cubin::data_symbols() const {
  std::vector<DataSymbol> result;
  for (const auto& [name, entry, section] : symbols_) {
    if (ELF64_ST_TYPE(entry.st_info) == STT_OBJECT && entry.st_value >= kSmallestDeviceAddress) {
      constexpr u8 kManaged = 4;  // In st_other.
      result.push_back({std::string(name),
                        {entry.st_value, entry.st_value + entry.st_size},
                        (entry.st_other & kManaged) != 0});
    }
  }
  return result;
}

std::map<u32, u64> Cubin::loaded_sections() const {
  std::map<u32, u64> result;
  for (u32 index = 0; index < elf_.sections().size(); ++index) {
    const u64 address = elf_.sections()[index].header.sh_addr;
    if (is_code(index) && address != 0) result[index] = address;
  }
  return result;
}

std::vector<StackUse> Cubin::stack_uses(const Function& function) const {
  constexpr u8 kFrameSize = 0x11, kStackSize = 0x12;
  std::map<u32, u64> frames, kernels;  // By symbol.
  for_each_attribute(section(".nv.info"), [&](u8 attribute, Reader payload) {
    if (attribute != kFrameSize && attribute != kStackSize) return;
    const auto symbol = payload.get<u32>();
    (attribute == kFrameSize ? frames : kernels)[symbol] = payload.get<u32>();
  });
  const auto is_it = [&](u32 symbol) {
    return symbol < symbols_.size() && symbols_[symbol].name == function.name;
  };
  const Calls calls = read_calls(section(".nv.callgraph"));
  std::vector<StackUse> uses;
  for (const auto& [kernel, whole] : kernels) {
    if (function.kernel && !is_it(kernel)) continue;
    u64 deepest = 0;
    std::optional<u64> here;
    for (const auto& [symbol, depth] : depths_from(kernel, calls, frames)) {
      deepest = std::max(deepest, depth);
      if (is_it(symbol)) here = std::max(here.value_or(0), depth);
    }
    // The frames are trusted only if they add up to what the compiler says.
    if (deepest != whole) here = whole;
    if (here) uses.push_back({*here, whole});
  }
  // A function that is no call of the graph's, such as one within a kernel's own section.
  if (uses.empty()) {
    for (const auto& it : kernels) uses.push_back({it.second, it.second});
  }
  if (uses.empty()) uses.push_back({~0U, ~0U});
  return uses;
}

std::map<u32, std::vector<Parameter>> Cubin::parameters() const {
  std::map<u32, std::vector<Parameter>> result;
  for (const ElfFile::Section& info : elf_.sections()) {
    if (!info.name.starts_with(".nv.info.")) continue;
    result[info.header.sh_info] = read_parameters(info.data);
  }
  return result;
}

ByteSpan Cubin::section(std::string_view name) const {
  const ElfFile::Section* found = elf_.find(name);
  return found != nullptr ? found->data : ByteSpan{};
}

ByteSpan Cubin::code(u32 section) const {
  return is_code(section) ? elf_.sections()[section].data : ByteSpan{};
}

Bytes Cubin::linked(std::string_view name) const {
  const ElfFile::Section* target = elf_.find(name);
  if (target == nullptr) return {};
  Bytes result(target->data.begin(), target->data.end());
  const auto& sections = elf_.sections();
  for (u32 index = 0; index < sections.size(); ++index) {
    const Elf64_Shdr& header = sections[index].header;
    if (header.sh_type != SHT_RELA && header.sh_type != SHT_REL) continue;
    if (header.sh_info != target - sections.data()) continue;
    for (const Elf64_Rela& relocation : elf_.relocations(index)) {
      const u32 type = ELF64_R_TYPE(relocation.r_info);
      if (type < 1 || type > 4) continue;
      const size_t width = type % 2 == 0 ? 8 : 4;
      Reader place(target->data, "a debug section's relocation");
      place.seek(relocation.r_offset);
      u64 old = 0;
      std::memcpy(&old, place.take(width).data(), width);
      if (ELF64_R_SYM(relocation.r_info) >= symbols_.size()) place.fail("names no symbol");
      const ElfFile::Symbol& symbol = symbols_[ELF64_R_SYM(relocation.r_info)];
      // The driver has already added the symbol's value to a REL addend. For RELA, what is in
      // place can be stale.
      const u64 addend =
          header.sh_type == SHT_REL ? old - symbol.entry.st_value : relocation.r_addend;
      const u64 value = link_value(symbol) + addend;
      std::memcpy(result.data() + relocation.r_offset, &value, width);
    }
  }
  return result;
}

}  // namespace cudaext
