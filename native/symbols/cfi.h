#pragma once

#include <map>
#include <optional>

#include "symbols/cubin.h"
#include "symbols/register_map.h"

namespace cudaext {

/// How to find a caller's registers at one address.
struct UnwindRow {
  struct Rule {
    enum Kind : u8 { kLost, kSame, kSaved, kSavedAt, kMoved } kind = kLost;
    /// kSaved: an offset in local memory from the CFA. kSavedAt: from `base`. kMoved: a Home's
    /// code.
    i64 value = 0;
    Home base;
  };
  Home cfa_base;
  i64 cfa_offset = 0;
  std::map<Home, Rule> rules;  ///< A register that is absent is lost.
  bool keeps_all = false;      ///< In place of any rules.
  /// The first of the pair that held the return address when the function was entered.
  Home return_address;
  /// In optimised code it is one register, with an offset in the function's own section.
  bool return_is_offset = false;
};

/// A cubin's `.debug_frame`. libdwarf rejects its register numbers, which are Homes.
class CallFrameInfo {
 public:
  CallFrameInfo() = default;
  /// Takes the linked section. Throws FormatError.
  explicit CallFrameInfo(Bytes section);

  /// Nothing where no entry covers `address`, or its rules are of a kind we do not follow.
  std::optional<UnwindRow> row(LinkAddress address) const;

 private:
  struct Entry {
    u64 end = 0;
    u64 common = 0;  ///< Offset of the CIE.
    Range program;   ///< Offsets in the section.
  };
  Bytes section_;
  std::map<LinkAddress, Entry> entries_;
};

}  // namespace cudaext
