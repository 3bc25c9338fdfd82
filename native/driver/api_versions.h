#pragma once

#include <cudadebugger.h>

#include "util/bytes.h"

// What differs between releases of the driver's debugger API.

namespace cudaext {

// Later headers give the names that we call to table slots that older drivers do not have.
static_assert(CUDBG_API_VERSION_MAJOR == 13 && CUDBG_API_VERSION_MINOR <= 1,
              "cudaext needs cudadebugger.h from CUDA 13.0 or 13.1; scripts/setup fetches it");

struct ApiVersion {
  u32 major = 0, minor = 0, revision = 0;
  auto operator<=>(const ApiVersion&) const = default;
};

constexpr ApiVersion kOldestApi = {12, 4};  ///< Driver 550.
/// From here on, launches may go unannounced, and a process may need no attach stub.
constexpr ApiVersion kDescriptorAttachApi = {13, 1};

/// A copy of the table of a driver at `version`, in which each call that we make and it lacks goes
/// to an older form. Only the last table made may be used.
CUDBGAPI_st complete_table(const CUDBGAPI_st* driver, ApiVersion version);

}  // namespace cudaext
