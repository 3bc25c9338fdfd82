#include "query/waits.h"

#include <set>

namespace cudaext {
namespace {

using sass::BlockBarrier;
using sass::File;
using sass::Flow;
using sass::PollLoop;

constexpr size_t kLongestWalk = 1 << 18;
constexpr u32 kAnyBlockBarrier = (1U << BlockBarrier::kCount) - 1;
constexpr u32 kAnyMbarrier = 1U << BlockBarrier::kCount;
constexpr u32 kAnything = kAnyBlockBarrier | kAnyMbarrier;

/// The lanes that `lane` must meet before it can go on; none, unless it is at a WARPSYNC.
u32 lanes_to_meet(const Program& program, const Warp& warp, u32 lane) {
  const auto in = program.instruction(warp.id.device, warp.pc[lane]);
  const auto sync = in && in->unconditional() ? warp_sync(*in) : std::nullopt;
  if (!sync) return 0;
  if (!sync->source) return sync->given;
  return program.device.read_register({warp.id, lane}, File::kGeneral, *sync->source);
}

Wait in_warp(const Program& program, const Warp& warp, u32 lane) {
  const u32 mask = lanes_to_meet(program, warp, lane);
  for (const u32 other : bits_of(mask & warp.valid)) {
    // Registers are slow to read, so a lane at the same instruction is taken to have come.
    if (warp.pc[other] != warp.pc[lane] && lanes_to_meet(program, warp, other) != mask)
      return {Wait::kWarp, 0, mask};
  }
  return {};
}

u32 barriers_named(const Program& program, u32 device, u64 at, const BlockBarrier& barrier) {
  if (!barrier.number_in_source) return 1U << barrier.given.number;
  const auto unknown = [](auto, u32) { return sass::History::Word(); };
  const auto value = program.history(program.catalog.place(device, at))
                         .before({0, unknown, unknown, {}}, at, File::kGeneral, *barrier.source);
  return value ? 1U << barrier.with(*value).number : kAnyBlockBarrier;
}

}  // namespace

Wait Waits::of(const Warp& warp, u32 lane, u64 shown_pc) {
  const u64 pc = warp.pc[lane];
  if (program_->at_fault(warp, lane) || (warp.broken && warp.runs(lane))) return {};
  if (shown_pc != pc) {
    const auto barrier = program_->barrier_behind(warp, lane);
    return barrier ? Wait{Wait::kBlock, barrier->number, barrier->threads} : Wait{};
  }
  // Unlike a block's barrier, a cluster's holds a thread before the instruction.
  const auto in = program_->instruction(warp.id.device, pc);
  if (in && waits_for_cluster(*in)) return {Wait::kCluster};
  if (in && waits_for_warpgroup(*in)) return {Wait::kWarpgroup};
  if (in && warp_sync(*in) && warp.active != warp.valid)
    return if_known([&] { return in_warp(*program_, warp, lane); }).value_or(Wait{});
  const auto [poll, added] = polls_.try_emplace({warp.id.device, pc});
  if (added) poll->second = PollLoop::at(program_->decoder(warp.id.device), pc);
  if (!poll->second) return {};
  return if_known([&, &found = *poll->second] { return at_mbarrier(warp, lane, found); })
      .value_or(Wait{});
}

Wait Waits::at_mbarrier(const Warp& warp, u32 lane, const PollLoop& poll) {
  Device& device = program_->device;
  const LaneId id{warp.id, lane};
  const auto tested =
      poll.operands([&](File file, u32 number) { return device.read_register(id, file, number); });
  if (!tested) return {};
  const auto address = static_cast<u32>(tested->address % Grid::kWindowSize);
  const std::pair key(warp.id, address);
  if (!words_.contains(key))
    words_.emplace(key, device.read_value<u64>(id, Space::kShared, address));
  const u64 word = words_.at(key);
  const bool over = (word >> 63 != 0) != tested->parity;
  return over ? Wait{} : Wait{Wait::kMbarrier, address, word};
}

u32 barriers_ahead(const Program& program, u32 device, const std::vector<u64>& pcs) {
  // A stack that could not be followed to its kernel returns to code that is not known.
  const CodePlace outermost = pcs.empty() ? CodePlace() : program.catalog.place(device, pcs.back());
  if (!outermost || !outermost.function->kernel) return kAnything;
  u32 found = 0;
  std::set<u64> seen;
  for (std::vector<u64> todo = pcs; !todo.empty();) {
    const u64 at = todo.back();
    todo.pop_back();
    if (!seen.insert(at).second) continue;
    const auto in = program.instruction(device, at);
    const Flow flow = in ? in->flow() : Flow::kUnknown;
    if (flow == Flow::kUnknown || flow == Flow::kIndirectCall || seen.size() > kLongestWalk)
      return kAnything;
    if (const auto barrier = block_barrier(*in))
      found |= barriers_named(program, device, at, *barrier);
    if (may_signal_mbarrier(*in)) found |= kAnyMbarrier;
    if (flow == Flow::kBranch || flow == Flow::kCall) todo.push_back(in->target(at));
    if (in->falls_through()) todo.push_back(at + kInstructionSize);
  }
  return found;
}

}  // namespace cudaext
