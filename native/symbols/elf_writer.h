#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include "util/bytes.h"

namespace cudaext {

/// Builds a symbol file for the host architecture.
class ElfWriter {
 public:
  /// Neighbours share a section, unless another module's code could lie between them.
  static constexpr u64 kSectionGap = 128;

  /// Adds a section that is not loaded; an empty one is left out.
  void add_section(const std::string& name, const Bytes& data);
  /// Adds a function symbol, in a section that has addresses but no contents.
  void add_function(const std::string& name, Range code);
  /// The same for a variable.
  void add_object(const std::string& name, Range data);
  Bytes finish();

  bool local = false;  ///< The binding of all its symbols.

 private:
  struct Symbol {
    std::string name;
    Range range;
    bool code;
  };
  void add_header(const std::string& name, Elf64_Shdr header, const Bytes& data);
  void add_symbol_table();

  Writer file_{Bytes(sizeof(Elf64_Ehdr))};
  Writer names_{Bytes(1)};
  std::vector<Elf64_Shdr> headers_{Elf64_Shdr{}};
  std::vector<Symbol> symbols_;
};

}  // namespace cudaext
