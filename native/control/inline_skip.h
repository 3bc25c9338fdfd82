#pragma once

#include "symbols/catalog.h"

namespace cudaext {

/// Turns gdb's single steps through an inlined call into one step over its code.
///
/// gdb steps a line as a range of addresses, but an inlined call one instruction at a time, both
/// for `next` and for `finish`. It only looks whether each has left the call, so it may as well be
/// shown the first that has.
class InlineSkip {
 public:
  explicit InlineSkip(const Catalog& catalog) : catalog_(catalog) {}

  /// gdb steps the line at `pc`, so single steps that follow are in calls deeper than that.
  void pass_calls_from(u32 device, u64 pc);
  /// gdb is about to leave the innermost inlined call at `pc`, or one around it.
  void leave_call_at(u32 device, u64 pc);
  void end() { function_ = nullptr; }

  /// What a single step from `pc` may pass, or nothing.
  Range widen(u32 device, u64 pc) const;

 private:
  const Catalog& catalog_;
  const Function* function_ = nullptr;
  size_t depth_ = 0;  ///< gdb may want to stop in this many of the outer calls.
};

}  // namespace cudaext
