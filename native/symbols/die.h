#pragma once

#include <dwarf.h>

#include <string>
#include <variant>
#include <vector>

#include "util/bytes.h"

namespace cudaext {

/// A debugging information entry, as read from a cubin or about to be written for gdb.
struct Die {
  struct Reference {
    u64 id;
  };
  struct Address {
    u64 value;
  };
  struct Flag {};
  struct Operation {
    u8 code = 0;
    u64 first = 0;
    u64 second = 0;
  };
  /// Read only: a decoded location. A single expression has the widest range.
  struct Decoded {
    Range code;
    std::vector<Operation> operations;
  };
  /// Written only: one entry of a location list.
  struct Encoded {
    Range code;
    Bytes expression;
  };
  using Value = std::variant<u64, i64, std::string, Reference, Address, Flag, std::vector<Decoded>,
                             Bytes, std::vector<Encoded>, std::vector<Range>>;
  struct Attribute {
    u16 name;
    Value value;
  };

  u16 tag = 0;
  u64 id = 0;  ///< What References name: the offset it was read from, or 0.
  std::vector<Attribute> attributes;
  std::vector<Die> children;

  /// The attribute's value, if it is present and of this type.
  template <typename T>
  const T* get(u16 name) const {
    for (const Attribute& attribute : attributes) {
      if (attribute.name == name) return std::get_if<T>(&attribute.value);
    }
    return nullptr;
  }
  u64 number(u16 name, u64 otherwise = 0) const {
    const u64* value = get<u64>(name);
    return value != nullptr ? *value : otherwise;
  }
  std::string text(u16 name) const {
    const auto* value = get<std::string>(name);
    return value != nullptr ? *value : "";
  }
  Die& set(u16 name, Value value) {
    for (Attribute& attribute : attributes) {
      if (attribute.name != name) continue;
      attribute.value = std::move(value);
      return *this;
    }
    attributes.push_back({name, std::move(value)});
    return *this;
  }
  void remove(u16 name) {
    std::erase_if(attributes, [&](const Attribute& attribute) { return attribute.name == name; });
  }
  Die& add(u16 child_tag, u64 child_id = 0) {
    return children.emplace_back(Die{child_tag, child_id, {}, {}});
  }
};

}  // namespace cudaext
