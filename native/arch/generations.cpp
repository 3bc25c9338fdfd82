#include "arch/generations.h"

#include <array>
#include <charconv>
#include <cstdlib>

namespace cudaext::arch {
namespace {

enum Generation : u8 { kTuring, kAmpere, kHopper, kBlackwell, kConsumerBlackwell, kCount };

std::optional<Generation> generation(u32 architecture) {
  switch (architecture) {
    case 75:
      return kTuring;
    case 80:
    case 86:
    case 87:
    case 88:
    case 89:
      return kAmpere;
    case 90:
      return kHopper;
    case 100:
    case 103:
    case 110:
      return kBlackwell;
    case 120:
    case 121:
      return kConsumerBlackwell;
    default:
      return {};
  }
}

// clang-format off
constexpr std::array<Encoding, kCount> kEncodings = {{
    // uniform  split   scaled  descriptors  float    wide      warp-
    // bits     targets shared               atomics  integers  groups
    {6,         false,  true,   false,       false,   false,    false},  // Turing
    {6,         false,  true,   true,        false,   false,    false},  // Ampere and Ada
    {6,         true,   false,  true,        true,    false,    true},   // Hopper
    {8,         true,   false,  true,        true,    false,    false},  // Blackwell
    {8,         true,   false,  true,        true,    true,     false},  // Consumer Blackwell
}};

constexpr std::array<DriverBank, kCount> kDriverBanks = {{
    // stack top  local window  shared window
    {0x28,        0x20,         0x18},  // Turing
    {0x28,        0x20,         0x18},  // Ampere and Ada
    {0x28,        0x20,         0x18},  // Hopper
    {0x37c,       0x2f8,        {}},    // Blackwell
    {0x37c,       0x2f8,        {}},    // Consumer Blackwell
}};

/// The first bit of each of an mbarrier's fields. Both counts of arrivals are kept negated.
struct MbarrierFields {
  u32 expected, bytes, pending, phase;
};
constexpr std::array<std::optional<MbarrierFields>, kCount> kMbarriers = {{
    {},                 // Turing has none
    {},                 // Ampere and Ada
    {{1, 21, 43, 63}},  // Hopper
    {{1, 21, 43, 63}},  // Blackwell
    {{1, 21, 43, 63}},  // Consumer Blackwell
}};
// clang-format on

template <typename Row>
const Row* row(const std::array<Row, kCount>& table, u32 architecture) {
  const std::optional<Generation> found = generation(architecture);
  return found ? &table[*found] : nullptr;
}

}  // namespace

const Encoding* encoding(u32 architecture) { return row(kEncodings, architecture); }

const DriverBank* driver_bank(u32 architecture) { return row(kDriverBanks, architecture); }

std::optional<Mbarrier> mbarrier(u32 architecture, u64 word) {
  const auto* known = row(kMbarriers, architecture);
  if (known == nullptr || !*known) return {};
  const MbarrierFields& at = **known;
  const auto count = [&](u32 first) { return static_cast<u32>(-(word >> first) % (1 << 20)); };
  const Mbarrier state{count(at.pending), count(at.expected),
                       static_cast<u32>(std::abs(sign_extend((word >> at.bytes) % (1 << 21), 21))),
                       static_cast<u32>(word >> at.phase)};
  // No field marks a word as initialised. These are twice a cluster's threads, and a block's, each
  // of which can add an arrival for its copies.
  const bool plausible = word % 2 == 0 && state.expected != 0 && state.expected <= 1 << 15 &&
                         state.pending <= state.expected + 1024;
  return plausible ? std::optional(state) : std::nullopt;
}

u32 number(std::string_view name) {
  u32 result = 0;
  if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), result);
  return result;
}

}  // namespace cudaext::arch
