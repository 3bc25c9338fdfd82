#pragma once

#include <cudadebugger.h>

#include "device/device.h"

namespace cudaext {

/// Decodes a FULL reply of the driver's getDeviceInfo into `out`. `block_size` gives the shape of
/// a grid's blocks. Throws FormatError.
void decode_bulk_state(ByteSpan reply, const CUDBGDeviceInfoSizes& sizes, const DeviceInfo& device,
                       const std::function<Dim3(i64)>& block_size, std::vector<Warp>& out);

}  // namespace cudaext
