#pragma once

// What differs between generations of GPU, in one table for each concern. An architecture that a
// table lacks gets null, and its callers then say that they do not know. tests/architectures
// checks the rows against nvdisasm.

#include <optional>

#include "util/bytes.h"

namespace cudaext::arch {

enum class RegisterFile : u8 { kGeneral, kPredicate, kUniform, kUniformPredicate };

/// How instructions are encoded.
struct Encoding {
  /// The width of a uniform register's number. The highest number reads as zero.
  u32 uniform_bits = 6;
  /// A branch keeps the low bits of its distance in the destination field.
  bool split_targets = false;
  /// A shared-memory address can scale its register.
  bool scaled_shared = false;
  /// The uniform register beside a 64-bit address can be a memory descriptor, and not an addend.
  bool descriptors = false;
  /// Atomic operations on floats have opcodes of their own, and their own table of sizes.
  bool float_atomic_opcodes = false;
  /// MOV, SEL, IADD and ISETP can take register pairs.
  bool wide_integers = false;
  /// Four warps multiply matrices together.
  bool warpgroups = false;

  u32 zero_uniform() const { return (1U << uniform_bits) - 1; }
};

/// Where compiled code finds the driver's values in constant bank 0.
struct DriverBank {
  u32 stack_top = 0;
  u32 local_window = 0;
  std::optional<u32> shared_window;  ///< Later generations keep it in a special register alone.
};

/// The state of an mbarrier.
struct Mbarrier {
  u32 pending = 0;  ///< Arrivals, like `expected`.
  u32 expected = 0;
  u32 bytes = 0;  ///< By which the copies that were expected and those that have ended differ.
  u32 phase = 0;  ///< Its parity.
};
/// Nothing for a word that is not initialised, or a generation whose layout is not known.
std::optional<Mbarrier> mbarrier(u32 architecture, u64 word);

/// `architecture` is 90 for sm_90.
const Encoding* encoding(u32 architecture);
const DriverBank* driver_bank(u32 architecture);

/// Whether writing code has been run on it. detour/assembler.h knows no other.
constexpr bool has_detours(u32 architecture) { return architecture == 90; }

/// 90 for "sm_90" or "sm_90a"; 0 for anything else.
u32 number(std::string_view name);

}  // namespace cudaext::arch
