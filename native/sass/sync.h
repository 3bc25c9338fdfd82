#pragma once

#include "sass/instruction.h"

// The instructions with which threads wait for each other.

namespace cudaext::sass {

/// A BAR: one of a block's sixteen barriers.
struct BlockBarrier {
  static constexpr u32 kCount = 16;
  struct Operands {
    u32 number = 0;
    u32 threads = 0;  ///< 0 for every thread of the block.
  };
  Operands given;
  /// The register that has the operands which are not given.
  std::optional<u32> source;
  bool number_in_source = false;
  bool threads_in_source = false;

  Operands with(u32 value_of_source) const;
};
std::optional<BlockBarrier> block_barrier(const Instruction& in);

/// Whether it only computes, so that a warp which has arrived at a barrier is sure to run it.
bool is_arithmetic(const Instruction& in);
/// Whether such a warp may run it.
bool passes_held_barrier(const Instruction& in);

/// A WARPSYNC, which holds a lane until the live lanes of a mask are all at one with that mask.
struct WarpSync {
  u32 given = 0;
  std::optional<u32> source;  ///< The register that has the mask, if it is not given.
};
std::optional<WarpSync> warp_sync(const Instruction& in);

bool waits_for_cluster(const Instruction& in);
/// A `wgmma`, which none of a warpgroup's four warps passes until all have come.
bool waits_for_warpgroup(const Instruction& in);

/// A test of whether a phase of the mbarrier at `base + uniform + offset` is over.
struct Poll {
  u32 base = kZeroRegister;
  std::optional<u32> uniform;
  i64 offset = 0;
  u32 phase = kZeroRegister;  ///< Its top bit is the phase's parity.
  bool operator==(const Poll&) const = default;
};
std::optional<Poll> mbarrier_poll(const Instruction& in);

/// Whether it can arrive at an mbarrier or complete a copy's bytes. Errs towards yes.
bool may_signal_mbarrier(const Instruction& in);

}  // namespace cudaext::sass
