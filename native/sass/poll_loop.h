#pragma once

#include "sass/branches.h"
#include "sass/effects.h"
#include "sass/sync.h"

namespace cudaext::sass {

/// Whether a short loop with no barrier in it begins at `pc`.
bool may_spin_from(const Decode& decode, u64 pc);

/// The poll of an mbarrier that a thread is at, or will come back to having done nothing else that
/// another thread could see.
class PollLoop {
 public:
  using Read = std::function<u32(File, u32 number)>;
  struct Operands {
    u32 address = 0;
    bool parity = false;
  };

  static std::optional<PollLoop> at(const Decode& decode, u64 pc);
  /// What the poll tests, from the thread's registers as they are now. Nothing if the loop changes
  /// that from turn to turn.
  std::optional<Operands> operands(const Read& read) const;

 private:
  class Turn;
  static std::optional<PollLoop> of(const Decode& decode, Range loop);

  Poll poll_;
  std::vector<Instruction> code_;  ///< Empty for a thread that is at the poll.
  size_t place_ = 0;               ///< The poll's, in `code_`.
  size_t straight_ = 0;  ///< From here to the poll, every turn runs the same instructions.
};

}  // namespace cudaext::sass
