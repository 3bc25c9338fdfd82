#include "sass/branches.h"

namespace cudaext::sass {

Branches::Branches(const Decode& decode, Range function) {
  for (u64 pc = function.low; pc < function.high; pc += kSize) {
    const std::optional<Instruction> in = decode(pc);
    if (!in || in->flow() == Flow::kUnknown) {
      complete_ = false;
    } else if (in->flow() == Flow::kBranch && in->target(pc) != pc + kSize) {
      targets_[pc] = in->target(pc);
      sources_[in->target(pc)] = pc;
    }
  }
}

std::optional<u64> Branches::last_to(u64 pc) const {
  const auto found = sources_.find(pc);
  return found != sources_.end() ? std::optional(found->second) : std::nullopt;
}

bool Branches::loops_over(u64 pc) const {
  return std::any_of(targets_.lower_bound(pc), targets_.end(),
                     [&](const auto& branch) { return branch.second <= pc; });
}

u64 Branches::farthest(u64 from, u64 pc) const {
  for (auto it = sources_.upper_bound(from); it != sources_.end() && it->first <= pc; ++it) {
    pc = std::max(pc, it->second);
  }
  return pc;
}

u64 Branches::fork(u64 at, u64 limit) const {
  for (auto it = targets_.lower_bound(at); it != targets_.begin();) {
    const auto& [source, target] = *--it;
    if (target > at && target <= limit) at = source;
  }
  return at;
}

}  // namespace cudaext::sass
