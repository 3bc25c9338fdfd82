#pragma once

#include <elf.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "util/file.h"

struct Elf;

namespace cudaext {

/// A 64-bit ELF image, read through libelf. The bytes must outlive it. Throws FormatError.
class ElfFile {
 public:
  static constexpr u64 kMaxSections = 1 << 23;

  struct Section {
    std::string_view name;
    Elf64_Shdr header{};
    ByteSpan data;  ///< Empty for NOBITS.
  };
  struct Symbol {
    std::string_view name;
    Elf64_Sym entry{};
    u32 section = 0;  ///< An index into sections(); 0 if undefined or absolute.
  };

  explicit ElfFile(ByteSpan image);
  /// Reads the section table alone: no section has a name or data.
  explicit ElfFile(const WatchedFile& file);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Section>& sections() const { return sections_; }
  /// The index of the section that holds the sections' names.
  size_t names_section() const { return names_; }
  const Section* find(std::string_view name) const;
  /// The first table of `type`: SHT_SYMTAB or SHT_DYNSYM.
  std::vector<Symbol> symbols(u32 type) const;
  /// The entries of a REL or RELA section; REL entries get a zero addend.
  std::vector<Elf64_Rela> relocations(u32 section) const;
  std::vector<Elf64_Phdr> segments() const;

 private:
  void read_section_table(u64 file_size);

  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  Elf64_Ehdr header_{};
  size_t names_ = 0;
  std::vector<Section> sections_;
};

}  // namespace cudaext
