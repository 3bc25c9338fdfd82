#pragma once

#include "query/fault.h"

namespace cudaext {

/// A local-memory address that every thread has.
constexpr u64 kTopOfStack = 0xff'fdbc;

/// Whether the lane's stack pointer has left its stack.
bool has_overflowed(const Program& program, LaneId lane);

/// Decodes the faulting load, store or atomic of `warp`, and fills in the lane, the address and
/// what is wrong with it, as far as they can be established.
void trace_access(Program& program, const Warp& warp, Fault& fault);

/// Adds the text of a failed device assertion, if its arguments can be found.
void add_assertion_text(const Program& program, const Warp& warp, Fault& fault);

}  // namespace cudaext
