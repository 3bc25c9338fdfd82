#pragma once

#include "view/program.h"

namespace cudaext {

/// A loaded function's loads, stores and atomics, by address.
std::map<u64, sass::Access> accesses_in(Module& module, const Function& function);

/// The addresses of those that are generic, and known to stay on the thread's own stack.
std::set<u64> stack_accesses_in(Module& module, const Function& function);

/// The address, in its own space, that a lane which is about to run `in` will access. Nothing if
/// the guard spares that lane. `in` is a memory access.
std::optional<u64> address_ahead(Device& device, LaneId lane, const sass::Instruction& in);

/// What it will store there; empty if that is not in its registers.
Bytes data_ahead(Device& device, LaneId lane, const sass::Access& access);

}  // namespace cudaext
