#pragma once

#include <set>

#include "detour/assembler.h"
#include "detour/formula.h"

namespace cudaext::detour {

/// What a stub tests.
struct Question {
  Formula truth;
  Predicate guard;  ///< Only the lanes in which this holds count.
  /// The global memory that it may load from. No range crosses a multiple of 4 GB.
  std::vector<Range> readable;
};

/// Instructions that leave in P0 whether any lane of the warp answers yes.
///
/// They first put the pairs of registers that they use below the stack pointer, the Nth at
/// -8 * (N + 1), and the predicates below those.
struct Check {
  std::vector<u32> pairs;
  std::vector<Word> save;  ///< Changes nothing but its last two, which save the predicates.
  std::vector<Word> test;
  std::vector<Word> restore;

  i64 predicates_offset() const { return -8 * std::ssize(pairs) - 8; }
};

/// `spare` are the first registers of the pairs that may be borrowed. Throws Unavailable if they
/// are too few. With `first_too`, the first of them is borrowed in any case.
Check generate(const Question& question, std::vector<u32> spare, bool first_too = false);

/// The general registers that a formula reads.
std::set<u32> registers_of(const Formula& formula);

}  // namespace cudaext::detour
