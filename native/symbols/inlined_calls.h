#pragma once

#include <functional>

#include "symbols/die.h"

namespace cudaext {

/// A row of the line table, in the terms of a translated entry.
struct LineOfCode {
  Range code;
  u64 file = 0;
  u64 line = 0;
};
using LineAt = std::function<LineOfCode(u64 address)>;

/// Makes each inlined call start just after the line that makes it. Under -G, nvcc may start it
/// earlier, with its arguments, or later, if it begins with another call. gdb would then show one
/// function with a line of another.
void mend_inlined_calls(Die& function, const LineAt& line_at);

/// Each stretch of an inlined call's code. A call comes before those inside it.
std::vector<Range> inlined_code(const Die& function);

}  // namespace cudaext
