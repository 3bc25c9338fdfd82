#pragma once

#include "symbols/unit_builder.h"

namespace cudaext {

/// Writes the unit for functions that have no entries of their own. They get what can be known:
/// a name, a kernel's parameters, and the lines and inlined calls of -lineinfo.
void write_optimized_unit(Module& module, const std::set<const Function*>& functions,
                          const TranslationOptions& options, DwarfWriter& out);

}  // namespace cudaext
