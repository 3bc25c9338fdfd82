#pragma once

#include "detour/check.h"
#include "detour/function_code.h"
#include "device/overlay.h"

namespace cudaext::detour {

/// Takes the warps that have no business at a breakpoint round it.
///
/// The breakpoint stays where it is, and the ways to it lead into the stub. That sends a warp on to
/// the breakpoint if the formula holds in any lane. Otherwise it runs the breakpoint's instruction
/// itself and jumps past. So a warp that stops is in the program's own code, and one that comes by
/// a way that could not be diverted only stops too often.
class Stub {
 public:
  /// `taken` tells of instructions that must be left alone. Throws Unavailable, with the reason.
  Stub(const FunctionCode& code, u64 site, const Question& question,
       const std::function<bool(u64)>& taken);

  struct Placed {
    std::map<u64, Word> words;  ///< Its own, and those that divert the program's code.
    std::map<u64, StandIn> stand_ins;
    u64 test = 0;  ///< Where to enter it in place of the site.
  };
  /// `onward` is the next instruction, or the `test` of its stub.
  Placed at(u64 address, u64 onward) const;
  u64 size() const { return at(0, 0).stand_ins.size() * kInstructionSize; }
  /// The bytes that it uses below the stack pointer.
  u64 stack() const { return -check_.predicates_offset(); }
  std::set<u64> diverted() const;

 private:
  const FunctionCode& code_;
  u64 site_;
  Check check_;
  bool falls_in_ = false;     ///< The instruction before the site is displaced too.
  bool loads_stack_ = false;  ///< The kernel does not wait for its own load of the stack pointer.
  std::set<u64> branches_;
};

}  // namespace cudaext::detour
