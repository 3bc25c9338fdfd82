#pragma once

#include <map>

#include "sass/branches.h"

namespace cudaext::sass {

/// Finds what a register held a few instructions ago.
///
/// A warp runs on past a faulting instruction, which itself often overwrites its address. A value
/// that has been overwritten is computed again from the instruction that made it, if the lane's
/// path from there and that instruction's own operands can be found. Nothing is guessed.
class History {
 public:
  enum File : u8 { kGeneral, kUniform, kPredicate };
  using Word = std::optional<u32>;
  /// One lane as it is now.
  struct Now {
    u64 pc = 0;
    std::function<Word(File, u32 number)> read_register;
    std::function<Word(u32 bank, u32 offset)> read_constant;
    std::map<u32, u32> special;  ///< By the number that S2R gives them.
  };

  History(Decode decode, Range function, u32 architecture);

  /// The register's value just before the instruction at `at` was executed.
  Word before(const Now& now, u64 at, File file, u32 number) const;
  /// Whether the lane executed the instruction at `at`, rather than skip it or branch around it.
  std::optional<bool> executed(const Now& now, u64 at) const;
  /// Whether lanes can neither join nor leave a warp on its way from `from` to `to`.
  bool straight(u64 from, u64 to) const;

 private:
  class Evaluation;
  Decode decode_;
  Range function_;
  Branches branches_;
  bool can_recompute_;
};

}  // namespace cudaext::sass
