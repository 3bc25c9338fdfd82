#include "detour/approach.h"

namespace cudaext::detour {

Approach approach_to(const FunctionCode& code, u64 site) {
  using sass::Flow;
  constexpr size_t kLongest = 32;
  if (!code.is_joined(site + kInstructionSize)) return {};
  Approach found{{}, {site}};
  for (std::vector<u64> unsafe = {site}; !unsafe.empty();) {
    const u64 to = unsafe.back();
    unsafe.pop_back();
    if (to == code.range().low || found.inside.size() > kLongest) return {};
    for (u64 pc = code.range().low; pc < code.range().high; pc += kInstructionSize) {
      const sass::Instruction& in = code.at(pc);
      const bool is_before = pc + kInstructionSize == to;
      if (in.flow() == Flow::kUnknown || (is_before && in.is_call())) return {};
      const bool leads =
          (is_before && in.falls_through()) || (in.flow() == Flow::kBranch && in.target(pc) == to);
      if (!leads || !found.inside.insert(pc).second) continue;
      if (code.is_joined(pc + kInstructionSize)) {
        unsafe.push_back(pc);
      } else {
        found.stops.insert(pc);
      }
    }
  }
  return found;
}

}  // namespace cudaext::detour
