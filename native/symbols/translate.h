#pragma once

#include "symbols/unit_builder.h"

namespace cudaext {

/// The symbol file that shows gdb some loaded functions of `module`. Throws FormatError.
Bytes translate(Module& module, const std::set<const Function*>& functions,
                const TranslationOptions& options);

/// A symbol file with names and unwind rules alone, for a module that cannot be translated.
Bytes translate_names(const Module& module, const std::set<const Function*>& functions);

/// The GPU inferior's "executable": the idle code, and threadIdx with its kin.
Bytes idle_symbols();

/// A symbol file that says nothing.
Bytes empty_symbols();

/// Local symbols with no type and no memory, so that gdb's parser accepts these names.
Bytes name_declarations(const std::set<std::string>& names);

/// threadIdx and its kin with no values, so that the host accepts conditions that name them.
Bytes builtin_declarations();

}  // namespace cudaext
