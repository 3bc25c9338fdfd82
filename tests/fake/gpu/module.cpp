#include "gpu/module.h"

#include <stdexcept>

namespace fake {
namespace {

constexpr u8 kManagedSymbol = 4;
enum Relocation : u32 {
  kAddress = 2,
  kGenericAddress = 4,
  kLowWord = 0x38,
  kHighWord = 0x39,
  kCallTarget = 0x4b
};

template <typename T>
void store(char* place, const T& value) {
  std::memcpy(place, &value, sizeof value);
}

/// A call holds address / 4: the low 8 bits in bits 16-23, the rest in bits 34-80.
void store_call_target(char* instruction, u64 address) {
  auto words = value_at<std::array<u64, 2>>({instruction, kInstructionSize});
  words[0] |= (address >> 2 & 0xff) << 16 | address >> 10 << 34;
  words[1] |= address >> 40;
  store(instruction, words);
}

SystemCall system_call(const std::string& name) {
  if (name == "__assertfail") return SystemCall::kAssertFail;
  return name == "vprintf" ? SystemCall::kPrintf : SystemCall::kUnknown;
}

}  // namespace

void Function::restore(const Memory& memory, u64 pc) {
  const std::vector<Instruction>& known = original.empty() ? code : original;
  const bool whole =
      known[(pc - address) / kInstructionSize].text.find("EXIT") != std::string::npos;
  const u64 start = whole ? address : pc;
  const u64 size = whole ? original_bytes.size() - kCodeGap : kInstructionSize;
  original_bytes.copy(memory.find(start, size), size, start - address);
}

void Function::refetch(const Memory& memory) {
  const std::string_view now(memory.find(address, fetched.size()), fetched.size());
  if (now == fetched) return;
  if (original.empty()) original = code;
  std::vector<u64> changed;
  std::string words;
  for (u64 at = 0; at < now.size(); at += kInstructionSize) {
    const std::string_view word = now.substr(at, kInstructionSize);
    if (word == fetched.substr(at, kInstructionSize)) continue;
    if (word == original_bytes.substr(at, kInstructionSize)) {
      const bool breakpoint = code[at / kInstructionSize].breakpoint;
      (code[at / kInstructionSize] = original[at / kInstructionSize]).breakpoint = breakpoint;
    } else {
      changed.push_back(address + at);
      words += word;
    }
  }
  const std::vector<Instruction> decoded = decode_words(words, changed);
  for (size_t index = 0; index < changed.size(); ++index)
    code[(changed[index] - address) / kInstructionSize] = decoded.at(index);
  fetched = now;
}

Module::Module(const std::string& cubin, Memory& memory, u64 handle, u64 context, bool eager)
    : handle(handle), context(context), image(cubin) {
  if (!cubin.starts_with(ELFMAG)) throw std::runtime_error("not a cubin");
  const auto header = value_at<Elf64_Ehdr>(image);
  for (u32 index = 0; index < header.e_shnum; ++index) {
    sections_.push_back(value_at<Elf64_Shdr>(image, header.e_shoff + index * sizeof(Elf64_Shdr)));
  }
  for (const Elf64_Shdr& section : sections_)
    names_.push_back(string_at(header.e_shstrndx, section.sh_name));
  place_sections(memory);
  place_symbols(memory, eager);
  auto listing = disassemble(cubin);
  for (u32 index = 0; index < sections_.size(); ++index) {
    if (names_[index].starts_with(".nv.info")) read_attributes(index);
    if (names_[index].starts_with(".nv.shared.") && functions.contains(sections_[index].sh_info)) {
      functions[sections_[index].sh_info].shared = sections_[index].sh_size;
    }
    if (addresses_[index] == 0) continue;
    const auto operands = relocate(memory, index);
    if (!functions.contains(index)) continue;
    functions[index].code = decode(listing[names_[index]], addresses_[index], operands);
    Function& function = functions[index];
    const u64 size = sections_[index].sh_size + kCodeGap;
    function.code.resize(size / kInstructionSize);
    function.fetched = function.original_bytes = {memory.find(function.address, size), size};
    function.loaded = eager;
    if (eager) {
      sections_[index].sh_addr = addresses_[index];
      store(&image.at(header.e_shoff + index * sizeof(Elf64_Shdr)), sections_[index]);
    }
  }
}

std::string_view Module::content(u32 section) const {
  return std::string_view(image).substr(sections_.at(section).sh_offset,
                                        sections_[section].sh_size);
}

std::string Module::string_at(u32 table, u32 offset) const {
  const std::string_view rest = content(table).substr(offset);
  return std::string(rest.substr(0, rest.find('\0')));
}

void Module::place_sections(Memory& memory) {
  addresses_.resize(sections_.size());
  for (u32 index = 0; index < sections_.size(); ++index) {
    const std::string& name = names_[index];
    u64& address = addresses_[index];
    if (name.starts_with(".text.")) {
      address = memory.place(Region::kCode, std::string(content(index)) + std::string(kCodeGap, 0),
                             handle);
      functions[index] = {.name = name.substr(strlen(".text.")), .address = address};
    } else if (name == ".nv.global") {
      address = memory.place(Region::kStatic, std::string(sections_[index].sh_size, 0), handle);
    } else if (name == ".nv.global.init" || name == ".nv.constant3" || name == ".nv.constant4") {
      address = memory.place(Region::kStatic, content(index), handle);
      if (isdigit(name.back()) != 0) banks[name.back() - '0'] = {address, sections_[index].sh_size};
    }
  }
}

void Module::place_symbols(Memory& memory, bool eager) {
  const u32 table =
      std::ranges::find(sections_, SHT_SYMTAB, &Elf64_Shdr::sh_type) - sections_.begin();
  for (u64 at = 0; at + sizeof(Elf64_Sym) <= content(table).size(); at += sizeof(Elf64_Sym)) {
    Elf64_Sym& symbol = symbols_.emplace_back(value_at<Elf64_Sym>(content(table), at));
    const std::string name = string_at(sections_[table].sh_link, symbol.st_name);
    const u32 type = ELF64_ST_TYPE(symbol.st_info);
    if (symbol.st_shndx == SHN_UNDEF && type == STT_FUNC) {
      symbol.st_value =
          memory.system_code() + static_cast<u64>(system_call(name)) * kInstructionSize;
    }
    if (symbol.st_shndx >= addresses_.size() || addresses_[symbol.st_shndx] == 0) continue;
    symbol.st_value += addresses_[symbol.st_shndx];
    if (type == STT_OBJECT) {
      const char* initial = memory.find(symbol.st_value, symbol.st_size);
      if ((symbol.st_other & kManagedSymbol) != 0 && initial != nullptr) {
        symbol.st_value = memory.place(Region::kManaged, {initial, symbol.st_size}, handle);
      }
      variables[name] = {symbol.st_value, symbol.st_size};
    }
    if (type == STT_OBJECT || (type == STT_FUNC && eager))
      store(&image[sections_[table].sh_offset + at], symbol);
  }
}

/// Patches the section's copy in device memory, and returns the values used, by offset.
std::map<u64, u64> Module::relocate(Memory& memory, u32 section) {
  std::map<u64, u64> values;
  std::set<u32>& callees =
      functions.contains(section) ? functions[section].callees : indirect_callees_;
  for (u32 index = 0; index < sections_.size(); ++index) {
    if (sections_[index].sh_type != SHT_RELA || sections_[index].sh_info != section) continue;
    for (u64 at = 0; at < content(index).size(); at += sizeof(Elf64_Rela)) {
      const auto entry = value_at<Elf64_Rela>(content(index), at);
      const Elf64_Sym& symbol = symbols_.at(ELF64_R_SYM(entry.r_info));
      if (functions.contains(symbol.st_shndx)) callees.insert(symbol.st_shndx);
      char* place = memory.find(addresses_[section] + entry.r_offset, kInstructionSize);
      if (place == nullptr) throw std::runtime_error("a relocation is outside its section");
      u64& value = values[entry.r_offset] = symbol.st_value + entry.r_addend;
      switch (const u32 type = ELF64_R_TYPE(entry.r_info)) {
        case kAddress:
        case kGenericAddress:
          store(place, value);
          break;
        case kHighWord:
          value >>= 32;
          [[fallthrough]];
        case kLowWord:
          store(place + sizeof(u32), static_cast<u32>(value));
          break;
        case kCallTarget:
          store_call_target(place, value);
          break;
        default:
          throw std::runtime_error("unknown relocation type " + std::to_string(type));
      }
    }
  }
  return values;
}

// Records are {u8 format, u8 attribute, u16 value}; in format 4 the value is a payload's size.
void Module::read_attributes(u32 section) {
  constexpr char kSized = 4, kParameter = 0x17, kLargeParameter = 0x45, kRegisterCount = 0x2f;
  const std::string_view data = content(section);
  for (u64 at = 0; at + 4 <= data.size();
       at += 4 + (data[at] == kSized ? value_at<u16>(data, at + 2) : 0)) {
    if (data[at + 1] == kParameter || data[at + 1] == kLargeParameter) {
      auto& parameters = functions.at(sections_[section].sh_info).parameters;
      const auto ordinal = value_at<u16>(data, at + 8);
      parameters.resize(std::max<size_t>(parameters.size(), ordinal + 1));
      const auto word = value_at<u32>(data, at + 12);
      parameters[ordinal] = {value_at<u16>(data, at + 10),
                             data[at + 1] == kParameter ? word >> 18 : word & 0xffff};
    } else if (data[at + 1] == kRegisterCount) {
      u32& count = functions.at(symbols_.at(value_at<u32>(data, at + 4)).st_shndx).registers;
      count = std::max(count, value_at<u32>(data, at + 8));
    }
  }
}

std::set<u32> Module::reachable(u32 section) const {
  std::set<u32> found = indirect_callees_;
  found.insert(section);
  for (std::vector<u32> pending(found.begin(), found.end()); !pending.empty();) {
    const Function& function = functions.at(pending.back());
    pending.pop_back();
    for (const u32 callee : function.callees) {
      if (found.insert(callee).second) pending.push_back(callee);
    }
  }
  return found;
}

void Module::load(u32 section) {
  for (const u32 index : reachable(section)) {
    if (!functions[index].loaded) lazily_loaded.push_back({index, functions[index].address});
    functions[index].loaded = true;
  }
}

u32 Module::registers(u32 section) const {
  constexpr u32 kUnit = 8;
  u32 most = 1;
  for (const u32 index : reachable(section)) most = std::max(most, functions.at(index).registers);
  return std::min((most + kUnit - 1) / kUnit * kUnit, kZeroRegister);
}

}  // namespace fake
