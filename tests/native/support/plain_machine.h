#pragma once

#include <map>

#include "view/machine.h"

namespace cudaext::test {

/// Some registers, and memory that starts at address 0.
struct PlainMachine final : Machine {
  std::optional<u64> register_value(u32 number) override {
    return registers.contains(number) ? std::optional(registers[number]) : std::nullopt;
  }
  void read(u64 address, std::span<u8> out) override {
    if (address > memory.size() || out.size() > memory.size() - address) {
      throw Unavailable("nothing is at " + hex(address));
    }
    std::ranges::copy(ByteSpan(memory).subspan(address, out.size()), out.begin());
  }

  std::map<u32, u64> registers;
  Bytes memory;
};

}  // namespace cudaext::test
