#pragma once

#include "view/program.h"

namespace cudaext {

/// One lane as sass::History asks of it.
sass::History::Now lane_now(const Program& program, const Warp& warp, u32 lane);

/// A register, or with `wide` a pair, just before the instruction at `at`.
std::optional<u64> value_before(const sass::History& history, const sass::History::Now& now, u64 at,
                                sass::File file, u32 number, bool wide);

}  // namespace cudaext
