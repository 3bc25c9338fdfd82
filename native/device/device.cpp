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

Dim3 Grid::cluster_of(Dim3 block) const {
  const Dim3 shape = cluster_size();
  return {block.x / shape.x, block.y / shape.y, block.z / shape.z};
}

u32 Grid::rank_of(Dim3 block) const {
  if (!clustered()) return 0;
  return cluster.flatten({block.x % cluster.x, block.y % cluster.y, block.z % cluster.z});
}

Dim3 Grid::peer(Dim3 block, u32 rank) const {
  if (!clustered()) return block;
  const Dim3 inside = cluster.unflatten(rank);
  return {block.x / cluster.x * cluster.x + inside.x, block.y / cluster.y * cluster.y + inside.y,
          block.z / cluster.z * cluster.z + inside.z};
}

Resolved Grid::resolve(u64 generic_address) const {
  const u64 shared = generic_address - shared_window;
  if (local_window != 0 && generic_address - local_window < kWindowSize)
    return {Space::kLocal, generic_address - local_window};
  if (shared_window != 0 && shared < kWindowSize * (clustered() ? kLargestCluster : 1))
    return {Space::kShared, shared % kWindowSize, static_cast<u32>(shared / kWindowSize)};
  const bool known = local_window != 0 && shared_window != 0;
  return {known ? Space::kGlobal : Space::kGeneric, generic_address};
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
