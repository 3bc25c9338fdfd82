#include "symbols/names.h"

#include <cxxabi.h>

#include <cctype>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <optional>

#include "util/bytes.h"

namespace cudaext {
namespace {

constexpr size_t kLongestName = 1024;
constexpr std::string_view kCut = "<...>";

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

std::optional<std::string> demangled(const std::string& name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? std::optional<std::string>(plain.get()) : std::nullopt;
}

/// The identifiers that a mangled name starts with, as a name of its own. The demangler refuses a
/// template's if it is longer than 1,024 characters.
std::string head_of(std::string_view name) {
  size_t end = name.starts_with("_ZN") ? 3 : 2;
  const size_t start = end += name.substr(end).starts_with('K') ? 1 : 0;
  for (u32 length = 1; length != 0 && end < name.size(); end += length) {
    length = 0;
    end = std::from_chars(&name[end], name.data() + name.size(), length).ptr - name.data();
  }
  return "_ZN" + std::string(name.substr(start, end - start)) + "E";
}

std::string demangle(std::string_view name) {
  if (!name.starts_with("_Z")) return std::string(name);
  std::optional<std::string> plain = demangled(std::string(name));
  if (!plain && name.size() > kLongestName && (plain = demangled(head_of(name)))) *plain += kCut;
  if (!plain) return std::string(name);
  for (size_t at = 0; (at = plain->find("[abi:", at)) != std::string::npos;) {
    plain->erase(at, std::min(plain->find(']', at), plain->size() - 1) + 1 - at);
  }
  return *plain;
}

/// Splits at the commas that are outside all brackets.
std::vector<std::string> split_list(std::string_view list) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : list) {
    if (c == '<' || c == '(' || c == '{') ++depth;
    if (c == '>' || c == ')' || c == '}') --depth;
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else if (c != ' ' || !parts.back().empty()) {
      parts.back() += c;
    }
  }
  return parts;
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

bool has_tags(std::string_view linkage_name) {
  return linkage_name.starts_with("_Z") && linkage_name.find('B') != std::string_view::npos &&
         demangled(std::string(linkage_name)).value_or("").find("[abi:") != std::string::npos;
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
  result.cut = result.leaf.ends_with(kCut);
  result.tagged = has_tags(linkage_name);
  result.internal |= without_file_prefix(linkage_name) != linkage_name;
  return result;
}

std::vector<std::string> parameter_types(std::string_view linkage_name) {
  const std::string plain = demangle(without_file_prefix(linkage_name));
  const size_t open = without_parameters(plain).size();
  if (open + 2 >= plain.size() || plain.back() != ')') return {};
  return split_list(std::string_view(plain).substr(open + 1, plain.size() - open - 2));
}

bool mentions(std::string_view linkage_name, const std::string& word) {
  return without_file_prefix(linkage_name) == word || linkage_name == word ||
         linkage_name.find(std::to_string(word.size()) + word) != std::string_view::npos;
}

}  // namespace cudaext
