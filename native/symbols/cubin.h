#pragma once

#include <map>
#include <string>
#include <vector>

#include "sass/instruction.h"
#include "util/elf_file.h"

namespace cudaext {

/// A code address that does not depend on where, or whether, the driver has loaded the code:
/// the section's index in the high half and the offset in the low half.
using LinkAddress = u64;
constexpr LinkAddress link_address(u32 section, u64 offset) {
  return (u64{section} << 32) + offset;
}
constexpr u32 section_of(LinkAddress address) { return address >> 32; }

constexpr u64 kInstructionSize = sass::kSize;

enum class DebugLevel : u8 { kNone, kLines, kFull };

struct Function {
  std::string name;  ///< The linkage name.
  Range code;        ///< Link addresses.
  bool kernel = false;
};

struct DataSymbol {
  std::string name;
  Range range;
  bool managed = false;
};

/// A kernel parameter's place in constant bank 0.
struct Parameter {
  u32 offset = 0;
  u32 size = 0;
};

/// The most stack that a kernel's thread can have in use. Huge, where that is not known.
struct StackUse {
  u64 here = 0;   ///< While it is in one function.
  u64 whole = 0;  ///< At any time.
};

/// A relocated GPU ELF image, as the driver or a dump gives it. Throws FormatError.
class Cubin {
 public:
  explicit Cubin(Bytes image);

  u32 architecture() const;  ///< 90 for sm_90.
  DebugLevel level() const;
  /// Whether its code can launch kernels by itself.
  bool launches_from_device() const;
  /// Sorted by address, and not overlapping.
  std::vector<Function> functions() const;
  /// Variables in global, constant and managed memory.
  std::vector<DataSymbol> data_symbols() const;
  /// The code sections that were loaded when the image was made, and where.
  std::map<u32, u64> loaded_sections() const;
  /// Each kernel's parameters, in order, by the index of its code section.
  std::map<u32, std::vector<Parameter>> parameters() const;

  /// One for each kernel that may run `function`.
  std::vector<StackUse> stack_uses(const Function& function) const;

  /// A section as it is; empty if there is none.
  ByteSpan section(std::string_view name) const;
  ByteSpan code(u32 section) const;
  /// A debug section with its references to code turned into link addresses.
  Bytes linked(std::string_view name) const;
  u64 size() const { return image_.size(); }

 private:
  bool is_code(u32 section) const;
  void relocate_code();
  u64 link_value(const ElfFile::Symbol& symbol) const;

  Bytes image_;
  ElfFile elf_;
  std::vector<ElfFile::Symbol> symbols_;
};

}  // namespace cudaext
