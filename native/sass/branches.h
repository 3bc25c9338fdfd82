#pragma once

#include <map>

#include "sass/reach.h"

namespace cudaext::sass {

/// Where the paths through one function part and meet.
class Branches {
 public:
  Branches(const Decode& decode, Range function);

  /// False if there is an indirect branch, which could lead anywhere.
  bool complete() const { return complete_; }
  /// The last branch that leads to `pc`, if any does.
  std::optional<u64> last_to(u64 pc) const;
  /// Whether a branch leads from `pc` or later back to `pc` or earlier.
  bool loops_over(u64 pc) const;
  /// How far on a lane may have been since it was at `from`, if it is now at `pc`.
  u64 farthest(u64 from, u64 pc) const;
  /// The last address, not after `at`, that no path to anywhere up to `limit` jumps over.
  u64 fork(u64 at, u64 limit) const;

 private:
  std::map<u64, u64> targets_;  ///< By branch.
  std::map<u64, u64> sources_;  ///< The last branch to each target.
  bool complete_ = true;
};

}  // namespace cudaext::sass
