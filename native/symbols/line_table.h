#pragma once

#include <map>
#include <string>
#include <vector>

#include "symbols/cubin.h"

namespace cudaext {

/// A cubin's `.debug_line`, with NVIDIA's extension for inlined calls, which libdwarf rejects.
class LineTable {
 public:
  static constexpr u32 kNone = ~u32{0};
  static constexpr u32 kMaxInlineDepth = 256;

  struct Row {
    LinkAddress address = 0;
    LinkAddress end = 0;  ///< Equal to `address` when the next row shares it.
    u32 file = 0;         ///< An index into files().
    u32 line = 0;
    u32 caller = kNone;   ///< For inlined code, the row of the call; see row().
    std::string inlined;  ///< For inlined code, the function's linkage name.
  };

  LineTable() = default;
  /// Takes the linked section and `.debug_str`. Throws FormatError.
  LineTable(ByteSpan section, ByteSpan strings);

  const std::vector<std::string>& files() const { return files_; }
  /// The index in files() of file `number` in the program at offset `program`, or kNone.
  u32 file_index(u64 program, u64 number) const;
  const Row& row(u32 index) const { return rows_[index]; }
  /// The rows that start in `code`, in order.
  std::vector<const Row*> rows_in(Range code) const;
  const Row* row_at(LinkAddress address) const;

 private:
  class Parser;
  std::vector<std::string> files_;
  std::map<u64, std::vector<u32>> program_files_;
  std::vector<Row> rows_;
  std::vector<u32> by_address_;
};

}  // namespace cudaext
