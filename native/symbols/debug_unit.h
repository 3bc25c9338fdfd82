#pragma once

#include "symbols/unit_builder.h"

namespace cudaext {

/// Writes the unit for functions built with -G: their types, variables and inlined calls.
/// Takes from `functions` those that it described, and records their layouts in the module.
void write_debug_unit(Module& module, std::set<const Function*>& functions,
                      const TranslationOptions& options, DwarfWriter& out);

}  // namespace cudaext
