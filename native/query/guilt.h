#pragma once

#include "query/fault.h"

namespace cudaext {

/// Those of `lanes` whose stack pointers are known to have left their stacks.
u32 overflowed_lanes(const Program& program, const Warp& warp, u32 lanes);

/// Decodes the faulting load, store or atomic of `warp`, and fills in the lane, the address and
/// what is wrong with it, as far as they can be established.
void trace_access(Program& program, const Warp& warp, Fault& fault);

}  // namespace cudaext
