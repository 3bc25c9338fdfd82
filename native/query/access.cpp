#include "query/access.h"

#include "sass/own_frame.h"

namespace cudaext {

using enum RegisterFile;

std::map<u64, sass::Access> accesses_in(Module& module, const Function& function) {
  std::map<u64, sass::Access> found;
  for (LinkAddress at = function.code.low;
       const sass::Instruction& in : code_of(module, function)) {
    if (const auto access = in.memory_access()) found.emplace(module.address_of(at), *access);
    at += kInstructionSize;
  }
  return found;
}

std::set<u64> stack_accesses_in(Module& module, const Function& function) {
  const arch::DriverBank* bank = arch::driver_bank(module.architecture());
  std::set<u64> found;
  if (bank == nullptr || module.level() != DebugLevel::kFull) return found;
  for (const u64 offset : sass::own_frame_accesses(code_of(module, function), *bank))
    found.insert(module.address_of(function.code.low + offset));
  return found;
}

std::optional<u64> address_ahead(Device& device, LaneId lane, const sass::Instruction& in) {
  const sass::Access access = in.memory_access().value_or(sass::Access{});
  const auto read = [&](RegisterFile file, u32 number, bool wide) -> u64 {
    if (number == sass::kZeroRegister) return 0;
    return wide ? device.read_pair(lane, file, number) : device.read_register(lane, file, number);
  };
  const bool holds = in.guard() == sass::kTrue || read(kPredicate, in.guard(), false) != 0;
  if (holds == in.guard_negated()) return {};
  return (read(kGeneral, access.base, access.wide_base) << access.shift) + access.offset +
         (access.uniform ? read(kUniform, *access.uniform, access.far()) : 0);
}

Bytes data_ahead(Device& device, LaneId lane, const sass::Access& access) {
  if (!access.source) return {};
  Writer data;
  for (u32 number = *access.source; data.size() < access.size; ++number)
    data.put(number >= sass::kZeroRegister ? 0 : device.read_register(lane, kGeneral, number));
  data.bytes.resize(access.size);
  return data.bytes;
}

}  // namespace cudaext
