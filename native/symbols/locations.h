#pragma once

#include "symbols/module.h"

namespace cudaext {

/// Rewrites the variable locations of one function in the terms of host_abi.h.
class LocationTranslator {
 public:
  /// For variables outside any function, `function` and `layout` are null.
  LocationTranslator(Module& module, const Function* function, FrameLayout* layout)
      : module_(module), function_(function), layout_(layout) {}

  /// The value for DW_AT_location, or nothing if the variable can never be read. `launch_copy`
  /// is where a kernel's parameter is until the prologue has copied it, or for good if it is
  /// constant.
  std::optional<Die::Value> translate(const Die& variable, const Parameter* launch_copy = nullptr);

 private:
  using Operations = std::span<const Die::Operation>;
  std::optional<Bytes> in_memory(Operations operations, u64 space) const;
  void in_registers(const Die::Decoded& entry, u64 size, u64 space, std::vector<Die::Encoded>& out);
  std::vector<Range> live(const Slot& slot);
  Bytes slot_address(const Slot& slot);
  void add(Range code, const Bytes& expression, std::vector<Die::Encoded>& out) const;

  Module& module_;
  const Function* function_;
  FrameLayout* layout_;
  std::map<Slot, u64> slot_numbers_;
};

/// The expression for a fixed address.
Bytes address_expression(u64 address);
/// The expression for a kernel parameter at `offset` in constant bank 0.
Bytes parameter_expression(u64 offset);

/// The hardware home that a DWARF register operand names directly, as the text of a SlotPart.
std::optional<Home> fixed_home(const std::string& name);

}  // namespace cudaext
