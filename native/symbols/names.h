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
  bool tagged = false;    ///< It had `[abi:…]` tags, which are dropped too.
  bool cut = false;       ///< It is too long to demangle whole, and the leaf ends in `<...>`.
  std::string joined() const;
};

/// Splits a linkage name. One that does not demangle becomes the leaf, as it is.
QualifiedName qualify(std::string_view linkage_name);

/// The types of a function's parameters, as C++ spells them; none if the name does not say.
std::vector<std::string> parameter_types(std::string_view linkage_name);

/// Whether `linkage_name` is, or is built from, the plain identifier `word`.
bool mentions(std::string_view linkage_name, const std::string& word);

}  // namespace cudaext
