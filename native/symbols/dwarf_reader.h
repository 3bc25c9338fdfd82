#pragma once

#include <optional>
#include <unordered_map>

#include "symbols/cubin.h"
#include "symbols/die.h"

namespace cudaext {

/// No module's debug information can be read, however sound it is.
class NoLibdwarf : public FormatError {
 public:
  using FormatError::FormatError;
};

/// Loads libdwarf, and returns its path. Throws NoLibdwarf.
std::string load_libdwarf();

/// A cubin's `.debug_info`, read whole through libdwarf. Code addresses are link addresses.
class DebugInfo {
 public:
  static constexpr int kMaxDepth = 256;

  DebugInfo() = default;
  /// Throws FormatError.
  explicit DebugInfo(const Cubin& cubin);
  DebugInfo(DebugInfo&&) = default;
  DebugInfo& operator=(DebugInfo&&) = default;

  const std::vector<Die>& units() const { return units_; }
  /// The entry that a reference attribute of `die` names.
  const Die* follow(const Die& die, u16 attribute) const;
  /// The type of a variable, member or function, without typedefs and qualifiers.
  const Die* type_of(const Die& die) const;
  bool is_const(const Die& die) const;
  std::optional<u64> size_of(const Die* type) const;

 private:
  void index(const Die& die);

  std::vector<Die> units_;
  std::unordered_map<u64, const Die*> by_id_;
};

}  // namespace cudaext
