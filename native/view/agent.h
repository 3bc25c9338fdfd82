#pragma once

#include "view/machine.h"

namespace cudaext {

/// Runs gdb's agent bytecode and returns the value left on top. Returns nothing if it reads what
/// is unavailable, divides by zero, is malformed, or runs too long.
///
/// gdb has no operations for floating point. Those from 0x80 up are ours, and are emitted by
/// python/cudaext/bytecode.py; they keep a double's bits in a stack word.
std::optional<u64> evaluate(ByteSpan code, Machine& machine);

}  // namespace cudaext
