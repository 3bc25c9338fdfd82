#pragma once

#include <map>
#include <unordered_map>

#include "symbols/die.h"
#include "symbols/elf_writer.h"

namespace cudaext {

/// Writes DWARF 4 for gdb.
class DwarfWriter {
 public:
  struct Line {
    u64 address;
    u32 file;  ///< Counted from 1.
    u32 line;
  };
  struct Sequence {
    std::vector<Line> lines;
    u64 end = 0;
  };

  /// Adds a compilation unit. A reference that nothing in the unit answers is left out.
  void add_unit(Die unit, const std::vector<std::string>& files,
                const std::vector<Sequence>& sequences);
  /// Says that `code` unwinds through the frame records of host_abi.h.
  void add_frame(Range code, bool outermost);
  void write_to(ElfWriter& elf);

 private:
  void write_lines(const std::vector<std::string>& files, const std::vector<Sequence>& sequences);
  void collect_ids(const Die& die);
  void write_die(const Die& die);
  /// Appends the value to `out` and returns its form, or 0 to leave it out.
  u16 write_value(const Die::Attribute& attribute, Writer& out);

  Writer info_, abbreviations_, lines_, locations_, ranges_, frames_;
  std::map<Bytes, u64> codes_;
  std::unordered_map<u64, u32> offsets_;
  std::vector<std::pair<u64, u64>> references_;  ///< Position in info_, and the id wanted there.
};

}  // namespace cudaext
