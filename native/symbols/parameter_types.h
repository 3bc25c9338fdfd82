#pragma once

#include "symbols/module.h"

namespace cudaext {

/// What is known of a kernel parameter where there is no debug information.
struct ParameterType {
  std::string name;  ///< Of a base type; empty if that is not known.
  u8 encoding = 0;
  u32 size = 0;
  bool pointer = false;  ///< The parameter points to that type.
};

/// One for each of the kernel's parameters, from its mangled name or else from the module's PTX.
std::vector<ParameterType> kernel_parameter_types(Module& module, const Function& kernel);

}  // namespace cudaext
