#include "detour/readable.h"

namespace cudaext::detour {
namespace {

constexpr size_t kMostRanges = 4, kMostPages = 2048;
constexpr u64 kFourGigabytes = u64{1} << 32;

/// Every aligned word of the parameters that could be a pointer.
std::set<u64> pointers(LiveDevice& device, const Catalog& catalog, const Warp& warp) {
  std::set<u64> found;
  const CodePlace kernel =
      catalog.place(warp.id.device, device.grid(warp.id.device, warp.grid).entry);
  if (!kernel) return found;
  for (const Parameter& parameter : kernel.module->parameters(*kernel.function)) {
    Bytes value(parameter.offset % 8 == 0 ? parameter.size / 8 * 8 : 0);
    device.read({warp.id, warp.leader()}, Space::kParameter, parameter.offset, value);
    for (Reader in(value, "a parameter"); !in.done();) found.insert(in.get<u64>());
  }
  found.erase(found.begin(), found.lower_bound(kFourGigabytes));
  return found;
}

}  // namespace

Readable::Readable(LiveDevice& device, const Catalog& catalog, const Warp& warp) {
  for (u64 address : pointers(device, catalog, warp)) {
    if (!ranges_.empty() && address < ranges_.back().high) continue;
    for (; witnesses_.size() < kMostPages && device.is_allocated(address);
         address = ranges_.back().high) {
      const u64 page = address / kGpuPageSize * kGpuPageSize;
      if (ranges_.empty() || ranges_.back().high != page || page % kFourGigabytes == 0) {
        if (ranges_.size() == kMostRanges) return;
        ranges_.push_back({page, page});
      }
      ranges_.back().high += kGpuPageSize;
      witnesses_.push_back(address);
    }
  }
}

bool Readable::is_still_mapped(LiveDevice& device) const {
  return std::ranges::all_of(witnesses_, [&](u64 address) { return device.is_allocated(address); });
}

}  // namespace cudaext::detour
