#pragma once

#include <map>
#include <set>

#include "util/bytes.h"

namespace cudaext {

/// Those of `names` that a shared library exports, as offsets from where its start is mapped.
std::map<std::string, u64> exported_symbols(const std::string& path,
                                            const std::set<std::string>& names);

/// Whether an executable or library has GPU code in it.
bool embeds_gpu_code(const std::string& path);

}  // namespace cudaext
