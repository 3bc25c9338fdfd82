#pragma once

#include "query/fault.h"

namespace cudaext {

/// Decodes the faulting load, store or atomic of `warp`, and fills in the lane, the address and
/// what is wrong with it, as far as they can be established.
void trace_access(const Program& program, const Warp& warp, Fault& fault);

/// Adds the text of a failed device assertion, if its arguments can be found.
void add_assertion_text(const Program& program, const Warp& warp, Fault& fault);

}  // namespace cudaext
