#include "control/rewinds.h"

#include "detour/function_code.h"
#include "query/rows.h"

namespace cudaext {
namespace {

std::string describe(const CodePlace& place, u64 pc) {
  const PlaceRow row = describe_place(place).value_or(PlaceRow{});
  return row.file ? hex(pc) + " (" + *row.file + ":" + std::to_string(row.line) + ")" : hex(pc);
}

}  // namespace

bool Rewinds::may_harm(const CodePlace& place, u64 pc) const {
  const detour::FunctionCode code(program_, place);
  const u64 next = pc + kInstructionSize;
  const bool idle = code.at(pc).flow() == sass::Flow::kBranch && code.at(pc).target(pc) == next;
  return !idle && code.is_joined(next);
}

void Rewinds::note(std::span<const Warp> warps) {
  for (const Warp& warp : warps) {
    const u64 pc = warp.leader_pc();
    if (warp.broken || warp.exception != 0 ||
        !device_.breakpoints().contains({warp.id.device, pc}) || device_.in_detour(warp))
      continue;
    const CodePlace place = program_.catalog.place(warp.id.device, pc);
    if (!place || !seen_.emplace(place.module->id(), place.link).second || !may_harm(place, pc))
      continue;
    workspace_.warnings.push_back(
        "The CUDA driver seems to have moved threads back onto the breakpoint at " +
        describe(place, pc) +
        ", which they had jumped past. They will run that instruction, so this run's results may "
        "be wrong. Break on another line, and run again. A watchpoint without detours, and precise "
        "faults, have a breakpoint at each store.");
  }
}

}  // namespace cudaext
