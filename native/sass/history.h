#pragma once

#include <map>

#include "sass/branches.h"
#include "sass/effects.h"

namespace cudaext::sass {

/// Finds what a register held a few instructions ago.
///
/// A warp runs on past a faulting instruction, which itself often overwrites its address. A value
/// that has been overwritten is computed again from the instruction that made it, if the lane's
/// path from there and that instruction's own operands can be found. Nothing is guessed.
class History {
 public:
  using Word = std::optional<u32>;
  /// One lane as it is now.
  struct Now {
    u64 pc = 0;
    std::function<Word(File, u32 number)> read_register;
    std::function<Word(u32 bank, u32 offset)> read_constant;
    std::map<u32, u32> special;  ///< By the number that S2R gives them.
  };

  History(Decode decode, Range function);

  /// The register's value just before the instruction at `at` was executed.
  Word before(const Now& now, u64 at, File file, u32 number) const;
  /// Whether the lane executed the instruction at `at`, rather than skip it or branch around it.
  std::optional<bool> executed(const Now& now, u64 at) const;
  /// Whether the instruction at `at` can be reached again after it, without leaving the function.
  bool in_loop(u64 at) const { return !branches_.complete() || branches_.loops_over(at); }
  /// Whether lanes can neither join nor leave a warp on its way from `from` to `to`.
  bool straight(u64 from, u64 to) const;

 private:
  class Evaluation;
  Decode decode_;
  Range function_;
  Branches branches_;
};

}  // namespace cudaext::sass
