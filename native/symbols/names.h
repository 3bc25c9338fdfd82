#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cudaext {

/// A C++ name split at `::`, without result type or parameters.
struct QualifiedName {
  std::vector<std::string> scopes;
  std::string leaf;
  bool internal = false;  ///< It was in one of nvcc's `_INTERNAL_…` scopes, which are dropped.
  std::string joined() const;
};

/// Splits a linkage name. One that does not demangle becomes the leaf, as it is.
QualifiedName qualify(std::string_view linkage_name);

/// Whether `linkage_name` is, or is built from, the plain identifier `word`.
bool mentions(std::string_view linkage_name, const std::string& word);

}  // namespace cudaext
