#pragma once

#include "detour/formula.h"
#include "symbols/catalog.h"

namespace cudaext::detour {

struct Lifted {
  /// 0 only in threads for which every condition is false.
  Formula may_hold;
  bool whole = true;  ///< Nothing had to be left out.
};

/// Turns the bytecode of a breakpoint's conditions into what a stub computes just before `place`.
///
/// It reads registers, the frame, parameters and coordinates. No other read is sure not to fault.
Lifted lift(std::span<const Bytes> conditions, const CodePlace& place);

}  // namespace cudaext::detour
