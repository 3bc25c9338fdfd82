#pragma once

#include "sass/poll_loop.h"
#include "view/program.h"

namespace cudaext {

/// What holds a thread.
struct Wait {
  enum Kind : u8 { kNone, kBlock, kCluster, kMbarrier, kWarp, kWarpgroup } kind = kNone;
  u32 which = 0;  ///< A block's barrier's number, or an mbarrier's address in shared memory.
  /// How many threads the first counts (0 for all), the second's word, or a warp's mask of lanes.
  u64 state = 0;
};

/// Finds the waits of many lanes, which mostly share their code and their barriers.
class Waits {
 public:
  explicit Waits(const Program& program) : program_(&program) {}
  /// What cannot be read counts as no wait.
  Wait of(const Warp& warp, u32 lane, u64 shown_pc);

 private:
  Wait at_mbarrier(const Warp& warp, u32 lane, const sass::PollLoop& poll);

  const Program* program_;
  std::map<std::pair<u32, u64>, std::optional<sass::PollLoop>> polls_;
  std::map<std::pair<WarpId, u32>, u64> words_;
};

/// The barriers that a thread with frames at `pcs` may yet arrive at: bit N for the block's barrier
/// N, and the next bit for any mbarrier. Errs towards yes.
u32 barriers_ahead(const Program& program, u32 device, const std::vector<u64>& pcs);

}  // namespace cudaext
