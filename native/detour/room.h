#pragma once

#include "device/live.h"
#include "symbols/catalog.h"

namespace cudaext::detour {

/// Finds places for stubs in the 2 kB that the driver leaves after each function, for prefetching.
class Room {
 public:
  Room(const Catalog& catalog, LiveDevice& device) : catalog_(catalog), device_(device) {}

  /// After `near`, another function of its module, or one of the driver's. Nothing if they are
  /// all full. Throws Unavailable if emptying them would not help.
  std::optional<Range> take(const CodePlace& near, u64 size);
  Range gap_after(const CodePlace& near) const;
  void release(u32 device, Range range) { used_.erase({device, range.low}); }

 private:
  std::vector<u64> gaps(const CodePlace& near) const;

  const Catalog& catalog_;
  LiveDevice& device_;
  std::map<LiveDevice::Site, u64> used_;  ///< To where each ends.
};

}  // namespace cudaext::detour
