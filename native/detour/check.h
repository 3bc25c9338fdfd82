#pragma once

#include <set>

#include "detour/assembler.h"
#include "detour/formula.h"

namespace cudaext::detour {

/// Instructions that leave a formula's truth for the whole warp in P0.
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
/// are too few.
Check generate(const Formula& truth, const std::vector<u32>& spare);

/// The general registers that a formula reads.
std::set<u32> registers_of(const Formula& formula);

}  // namespace cudaext::detour
