#pragma once

#include "detour/function_code.h"

namespace cudaext::detour {

/// Where breakpoints catch each warp on its way to a site whose own would be unsafe, since a branch
/// leads to just after it.
struct Approach {
  std::set<u64> stops;   ///< Empty if the site is safe, or its ways are not known.
  std::set<u64> inside;  ///< Those, the site, and all that lies between.
};

Approach approach_to(const FunctionCode& code, u64 site);

}  // namespace cudaext::detour
