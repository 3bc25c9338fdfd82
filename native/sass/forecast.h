#pragma once

#include <array>

#include "sass/history.h"

namespace cudaext::sass {

/// Works out whether lanes will leave a loop soon, by running their integer arithmetic ahead.
///
/// What is in memory is not known, so both arms of a branch that depends on it are followed. A loop
/// passes only if it ends whatever memory holds, and so whatever other threads do.
class Forecast {
 public:
  /// `loop` runs from a backward branch's target to just past the branch. A path also ends at any
  /// of `stops`, which must hold the frontier of each lane that is asked about.
  Forecast(Decode decode, Range loop, std::set<u64> stops);

  /// All lanes draw on one budget of instructions.
  bool ends_soon(const History::Now& lane);

 private:
  class Run;
  using Register = std::pair<File, u32>;
  struct Step {
    Instruction instruction;
    std::vector<Register> writes;
    bool computable = true;
  };

  /// Null if there is no code there.
  Step* fetch(u64 pc);
  /// Registers are numbered as they are met, so that a state is small and quick to copy.
  size_t slot(File file, u32 number);

  Decode decode_;
  Range loop_;
  std::set<u64> stops_;
  std::map<u64, Step> steps_;
  std::array<std::array<std::optional<u16>, 256>, 4> slots_;
  std::vector<Register> registers_;  ///< By slot.
  std::map<std::pair<u32, u32>, History::Word> constants_;
  int budget_;
};

}  // namespace cudaext::sass
