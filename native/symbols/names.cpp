#include "symbols/names.h"

#include <cxxabi.h>

#include <cctype>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "util/bytes.h"

namespace cudaext {
namespace {

/// With -rdc, a name that is private to its file starts with `__nv_static_N_`, N characters and
/// `_`.
std::string_view without_file_prefix(std::string_view name) {
  constexpr std::string_view kPrefix = "__nv_static_";
  if (!name.starts_with(kPrefix)) return name;
  u32 length = 0;
  const char* end =
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), length).ptr;
  const size_t start = end - name.data() + size_t{length} + 2;
  return start < name.size() ? name.substr(start) : name;
}

std::string demangle(std::string_view name) {
  std::string copy(name);
  if (!name.starts_with("_Z")) return copy;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(copy.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : copy;
}

/// Drops a trailing parameter list and the qualifiers after it.
std::string_view without_parameters(std::string_view name) {
  const size_t close = name.rfind(')');
  if (close == std::string_view::npos || name.find_first_of(":>}", close) != name.npos) return name;
  int depth = 0;
  for (size_t at = close + 1; at-- > 0;) {
    if (name[at] == ')') ++depth;
    if (name[at] == '(' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

bool starts_operator(std::string_view text) {
  constexpr std::string_view kWord = "operator";
  return text.starts_with(kWord) && text.size() > kWord.size() && text[kWord.size()] != '_' &&
         std::isalnum(static_cast<unsigned char>(text[kWord.size()])) == 0;
}

}  // namespace

std::string QualifiedName::joined() const {
  std::string result;
  for (const std::string& scope : scopes) result += scope + "::";
  return result + leaf;
}

QualifiedName qualify(std::string_view linkage_name) {
  const std::string plain = demangle(without_file_prefix(linkage_name));
  const std::string_view name = without_parameters(plain);
  QualifiedName result;
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    if (at == start && starts_operator(name.substr(at))) break;
    const char c = name[at];
    if (c == '<' || c == '(' || c == '{') ++depth;
    if (c == '>' || c == ')' || c == '}') --depth;
    if (depth != 0) continue;
    if (c == ' ' && !name.substr(at).starts_with(" const::")) {  // What came before was a type.
      result = {};
      start = at + 1;
    } else if (name.substr(at).starts_with("::")) {
      const std::string_view scope = name.substr(start, at - start);
      if (scope.starts_with("_INTERNAL_")) {
        result.internal = true;
      } else {
        result.scopes.emplace_back(scope);
      }
      start = ++at + 1;
    }
  }
  result.leaf = name.substr(start);
  result.internal |= without_file_prefix(linkage_name) != linkage_name;
  return result;
}

bool mentions(std::string_view linkage_name, const std::string& word) {
  return without_file_prefix(linkage_name) == word || linkage_name == word ||
         linkage_name.find(std::to_string(word.size()) + word) != std::string_view::npos;
}

}  // namespace cudaext
