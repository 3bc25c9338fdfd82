#include "device/device.h"

#include <tuple>

namespace cudaext {

Dim3 Dim3::unflatten(u64 index) const {
  if (x == 0 || y == 0) return {};
  return {static_cast<u32>(index % x), static_cast<u32>(index / x % y),
          static_cast<u32>(index / x / y)};
}

std::string to_string(Dim3 value) {
  return "(" + std::to_string(value.x) + "," + std::to_string(value.y) + "," +
         std::to_string(value.z) + ")";
}

std::vector<u32> bits_of(u64 mask) {
  std::vector<u32> result;
  for (; mask != 0; mask &= mask - 1) result.push_back(std::countr_zero(mask));
  return result;
}

void sort_in_launch_order(std::vector<Warp>& warps) {
  std::ranges::sort(warps, {}, [](const Warp& w) {
    return std::tuple(w.id.device, w.grid, w.block.z, w.block.y, w.block.x, w.first_thread);
  });
}

}  // namespace cudaext
