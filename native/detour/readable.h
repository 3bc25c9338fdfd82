#pragma once

#include "device/live.h"
#include "symbols/catalog.h"

namespace cudaext::detour {

/// The global memory that a stub may load from without a fault: the mapped pages that follow a
/// launch's pointer parameters.
class Readable {
 public:
  Readable() = default;
  Readable(LiveDevice& device, const Catalog& catalog, const Warp& warp);

  const std::vector<Range>& ranges() const { return ranges_; }
  bool is_still_mapped(LiveDevice& device) const;

 private:
  std::vector<Range> ranges_;
  std::vector<u64> witnesses_;  ///< An allocated address in each page.
};

}  // namespace cudaext::detour
