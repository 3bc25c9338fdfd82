#pragma once

#include <map>
#include <string>
#include <vector>

#include "util/bytes.h"

namespace cudaext {

/// Where the hardware keeps one 32-bit word: class << 24 | payload, as in cubins and their CFI.
struct Home {
  enum Kind : u8 {
    kPredicate = 2,
    kHalf = 4,  ///< Register payload / 2; odd is the upper half.
    kRegister = 5,
    kLocal = 6,  ///< At an absolute local-memory offset.
    kSpill = 7,  ///< In local memory at R[bits 23..16] + bits 15..0.
    kUniformPredicate = 9,
    kUniformHalf = 10,
    kUniform = 11,
  };
  u32 code = 0;

  static constexpr Home of(Kind kind, u32 payload) { return {u32{kind} << 24 | payload}; }
  u32 kind() const { return code >> 24; }
  u32 payload() const { return code & 0xff'ffff; }
  auto operator<=>(const Home&) const = default;
};

/// One word of a PTX register, over part of its function.
struct Residence {
  u32 word = 0;
  Home home;
  /// Offsets from the function's entry at which the word may be read. The low end is one past
  /// the defining instruction. The high end is one byte past the last use, so that a caller's
  /// frame, which is looked up at its return address minus one, does not see a value that died
  /// at the call.
  Range live;
};

/// `.nv_debug_info_reg_sass`: which hardware registers hold each PTX register, and when.
class RegisterMap {
 public:
  RegisterMap() = default;
  explicit RegisterMap(ByteSpan section);

  std::span<const Residence> find(const std::string& function, const std::string& name) const;

 private:
  std::map<std::string, std::map<std::string, std::vector<Residence>>> functions_;
};

/// The sorted, disjoint offsets at which words 0 to `words` - 1 are all live.
std::vector<Range> live_ranges(std::span<const Residence> residences, u32 words);

/// What two sorted, disjoint lists of ranges have in common.
std::vector<Range> intersect(const std::vector<Range>& left, const std::vector<Range>& right);

}  // namespace cudaext
