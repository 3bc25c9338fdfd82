#pragma once

#include "detour/check.h"
#include "query/writes.h"

namespace cudaext::detour {

/// Whether the store or atomic `in`, at `place`, may be a hit for one of the watchpoints.
Question may_hit(const sass::Instruction& in, const CodePlace& place,
                 std::span<const Watch> watches);

}  // namespace cudaext::detour
