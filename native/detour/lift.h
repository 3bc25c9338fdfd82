#pragma once

#include "detour/formula.h"
#include "symbols/catalog.h"

namespace cudaext::detour {

struct Lifted {
  /// 0 only in threads for which every condition is false.
  Formula may_hold;
  bool whole = true;   ///< Nothing had to be left out.
  bool loads = false;  ///< From global memory.
};

/// What a stub may use, beyond registers, the frame, parameters and coordinates.
struct Inputs {
  bool global_memory = false;
  Formula new_value;  ///< Of a watched element.
};

/// Turns the bytecode of a breakpoint's conditions into what a stub computes just before `place`.
Lifted lift(std::span<const Bytes> conditions, const CodePlace& place, const Inputs& inputs);

}  // namespace cudaext::detour
