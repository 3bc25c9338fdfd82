#pragma once

#include "query/fault.h"

namespace cudaext {

/// Adds the text of a failed device assertion, if its arguments can be found.
void add_assertion_text(const Program& program, const Warp& warp, Fault& fault);

}  // namespace cudaext
