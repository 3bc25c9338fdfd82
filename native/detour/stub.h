#pragma once

#include "detour/check.h"
#include "detour/function_code.h"
#include "device/overlay.h"

namespace cudaext::detour {

/// Takes the warps that have no business at a breakpoint round it.
///
/// The driver moves a warp that halts just after a breakpoint back onto it, however it came there.
/// So no stub may lead to that place, and there are two ways to see to that.
class Stub {
 public:
  enum class Way : u8 {
    /// The breakpoint stays where it is, and the ways to it lead into the stub. That sends a warp
    /// on to the breakpoint if the formula holds in any lane. Otherwise it runs the breakpoint's
    /// instruction and the next itself, and jumps past both. So a warp that stops is in the
    /// program's own code, and one that comes by a way that was not diverted only stops too often.
    kRound,
    /// The same, where the next instruction has a stub too, which this one leads into.
    kChained,
    /// The site has no breakpoint, and itself leads into the stub. That calls the function's
    /// trap() if the formula holds, and runs the site's instruction in either case.
    kByTrap,
  };

  using Among = std::function<bool(u64)>;

  /// Breakpoints, and what other stubs divert, are left alone. Throws Unavailable, with the reason.
  Stub(const FunctionCode& code, u64 site, const Question& question, Way way, const Among& is_site,
       const Among& is_diverted);

  struct Placed {
    std::map<u64, Word> words;  ///< Its own, and those that divert the program's code.
    std::map<u64, StandIn> stand_ins;
  };
  /// `landing` gives where to jump for an address: to itself, or to the test() of its stub.
  Placed at(u64 address, const std::function<u64(u64)>& landing) const;
  /// Where to enter it in place of the site.
  u64 test(u64 address) const { return address + (falls_in_ ? kInstructionSize : 0); }
  u64 size() const;
  /// The bytes that it uses below the stack pointer.
  u64 stack() const { return -check_.predicates_offset(); }
  std::set<u64> diverted() const;
  /// Whether it runs the instruction after the site too, which can then have no breakpoint.
  bool runs_next() const { return runs_next_; }

 private:
  void find_ways_in(const Among& taken);

  const FunctionCode& code_;
  u64 site_;
  std::optional<u64> trap_;
  Check check_;
  bool falls_in_ = false;  ///< The instruction before the site is displaced too.
  bool runs_next_ = false;
  bool loads_stack_ = false;  ///< The kernel does not wait for its own load of the stack pointer.
  std::set<u64> branches_;
};

}  // namespace cudaext::detour
