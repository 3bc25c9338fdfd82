#include "device/bulk_state.h"

// Records are packed depth first, with no indices: device, its SMs, their warps, their lanes.
// Each is a fixed part, then the attributes that its flags name, in bit order. A child is there
// only if it is both valid and updated; a missing update mask means that all are.

namespace cudaext {
namespace {

class Attributes {
 public:
  Attributes(Reader& in, u32 flags, const u32* sizes) : flags_(flags) {
    for (const u32 bit : bits_of(flags)) values_[bit] = in.take(sizes[bit]);
  }
  bool has(u32 attribute) const { return (flags_ >> attribute & 1) != 0; }
  template <typename T>
  T get(u32 attribute) const {
    return has(attribute) ? Reader(values_[attribute], "the GPU's state").get<T>() : T{};
  }
  /// Bit `index` of a mask attribute; set if the attribute is absent.
  bool allows(u32 attribute, u32 index) const {
    const ByteSpan mask = values_[attribute];
    return !has(attribute) || (index / 8 < mask.size() && (mask[index / 8] >> index % 8 & 1) != 0);
  }

 private:
  u32 flags_;
  std::array<ByteSpan, 32> values_;
};

void read_warp(Reader& in, const CUDBGDeviceInfoSizes& sizes,
               const std::function<Dim3(i64)>& block_size, Warp& warp) {
  const auto fixed = in.slice(sizes.warpInfoSize).get<CUDBGWarpInfo>();
  const Attributes extra(in, fixed.warpAttributeFlags, sizes.warpInfoAttributeSizes);
  warp.grid = static_cast<i64>(fixed.gridId);
  warp.block = {fixed.blockIdx.x, fixed.blockIdx.y, fixed.blockIdx.z};
  warp.valid = fixed.validLanes;
  warp.active = fixed.activeLanes;
  warp.exception = extra.get<u32>(CUDBG_WARP_ATTRIBUTE_EXCEPTION);
  warp.in_syscall = extra.get<u32>(CUDBG_WARP_ATTRIBUTE_IN_SYSCALL_LANES);
  if (extra.has(CUDBG_WARP_ATTRIBUTE_ERRORPC)) {
    warp.error_pc = extra.get<u64>(CUDBG_WARP_ATTRIBUTE_ERRORPC);
  }
  if (warp.valid != 0) {
    const CuDim3 base = fixed.baseThreadIdx;
    warp.first_thread =
        block_size(warp.grid).flatten({base.x, base.y, base.z}) / kWarpSize * kWarpSize;
  }
  for (u32 lane = 0; lane < kWarpSize; ++lane) {
    if (!warp.has(lane) || !extra.allows(CUDBG_WARP_ATTRIBUTE_LANE_UPDATE_MASK, lane)) continue;
    warp.pc[lane] = in.slice(sizes.laneInfoSize).get<u64>();
    if (extra.has(CUDBG_WARP_ATTRIBUTE_LANE_ATTRIBUTES)) {
      for (const u32 bit : bits_of(in.get<u32>())) in.take(sizes.laneInfoAttributeSizes[bit]);
    }
  }
}

}  // namespace

void decode_bulk_state(ByteSpan reply, const CUDBGDeviceInfoSizes& sizes, const DeviceInfo& device,
                       const std::function<Dim3(i64)>& block_size, std::vector<Warp>& out) {
  Reader in(reply, "the GPU's state");
  const auto header = in.slice(sizes.deviceInfoSize).get<CUDBGDeviceInfo>();
  const Attributes masks(in, header.deviceAttributeFlags, sizes.deviceInfoAttributeSizes);
  for (u32 sm = 0; sm < device.sms; ++sm) {
    if (!masks.allows(CUDBG_DEVICE_ATTRIBUTE_SM_ACTIVE_MASK, sm) ||
        !masks.allows(CUDBG_DEVICE_ATTRIBUTE_SM_UPDATE_MASK, sm)) {
      continue;
    }
    const auto fixed = in.slice(sizes.smInfoSize).get<CUDBGSMInfo>();
    const Attributes extra(in, fixed.smAttributeFlags, sizes.smInfoAttributeSizes);
    for (const u32 slot : bits_of(fixed.warpValidMask)) {
      if (!extra.allows(CUDBG_SM_ATTRIBUTE_WARP_UPDATE_MASK, slot)) continue;
      Warp warp;
      warp.id = {device.index, sm, slot};
      warp.broken = (fixed.warpBrokenMask >> slot & 1) != 0;
      read_warp(in, sizes, block_size, warp);
      if (warp.valid != 0) out.push_back(warp);
    }
  }
  if (!in.done()) in.fail("is longer than its records");
}

}  // namespace cudaext
