#pragma once

#include "view/program.h"

namespace cudaext {

/// A watchpoint on an array.
struct Watch {
  u32 id = 0;
  Range range;  ///< Of global addresses, or of offsets in every block's shared memory.
  u32 element = 1;
  /// For shared memory, the entry of the kernel that it belongs to.
  std::optional<u64> kernel;
  /// Bytecode that gives zero only for a write that is no hit; empty if there is none.
  Bytes filter;

  /// Whether an instruction could write to it.
  bool concerns(const sass::Access& access) const;
  bool operator==(const Watch&) const = default;
};

/// One thread's write to one element of that array.
struct Write {
  u32 watch = 0;
  LaneId lane;
  u64 pc = 0;
  bool atomic = false;
  u64 index = 0;
  /// The whole element; empty if it is not known.
  Bytes old_value, new_value;
  u64 address = 0;  ///< The element's, as that thread would give it.
};

/// The writes that the warp's next instruction will make, less those that a filter already rules
/// out. An atomic's new value is not yet known.
std::vector<Write> writes_ahead(const Program& program, const Warp& warp,
                                std::span<const Watch> watches);

/// Once the warp has made them: adds the new values of atomics, and applies the filters in full.
void complete(const Program& program, const Warp& warp, std::span<const Watch> watches,
              std::vector<Write>& writes);

}  // namespace cudaext
