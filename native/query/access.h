#pragma once

#include "device/device.h"
#include "sass/instruction.h"

namespace cudaext {

/// The address, in its own space, that a lane which is about to run `in` will access. Nothing if
/// the guard spares that lane. `in` is a memory access.
std::optional<u64> address_ahead(Device& device, LaneId lane, const sass::Instruction& in);

/// What it will store there; empty if that is not in its registers.
Bytes data_ahead(Device& device, LaneId lane, const sass::Access& access);

}  // namespace cudaext
