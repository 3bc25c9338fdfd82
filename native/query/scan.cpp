#include "query/scan.h"

#include "query/waits.h"
#include "view/agent.h"
#include "view/lane_view.h"

namespace cudaext {
namespace {

/// Finding the shown PC looks at code and at other warps, and a warp's lanes mostly agree on it.
class ShownPc {
 public:
  explicit ShownPc(const Program& program) : program_(&program) {}
  u64 operator()(const Warp& warp, u32 lane) {
    const Key key{warp.id, warp.pc[lane], warp.runs(lane), program_->at_fault(warp, lane),
                  (warp.in_syscall >> lane & 1) != 0};
    if (key != key_) pc_ = program_->shown_pc(warp, lane);
    key_ = key;
    return pc_;
  }

 private:
  using Key = std::tuple<WarpId, u64, bool, bool, bool>;
  const Program* program_;
  std::optional<Key> key_;
  u64 pc_ = 0;
};

}  // namespace

u32 Filter::lanes(Device& gpus, const Warp& candidate) const {
  const auto differs = [](const auto& wanted, const auto& value) {
    return wanted && *wanted != value;
  };
  if (differs(device, candidate.id.device) || differs(sm, candidate.id.sm) ||
      differs(warp, candidate.id.slot) || differs(grid, candidate.grid) ||
      differs(block, candidate.block)) {
    return 0;
  }
  if (cluster) {
    const Grid launch = gpus.grid(candidate.id.device, candidate.grid);
    if (launch.cluster_of(candidate.block) != *cluster) return 0;
  }
  const auto only = [](u64 index) { return index < kWarpSize ? 1U << index : 0; };
  u32 mask = candidate.valid;
  if (lane) mask &= only(*lane);
  if (thread) {
    const Dim3 shape = gpus.grid(candidate.id.device, candidate.grid).block_size;
    if (thread->x >= shape.x || thread->y >= shape.y) return 0;
    mask &= only(shape.flatten(*thread) - candidate.first_thread);
  }
  return mask;
}

Question ask_pc(const Program& program) {
  return [shown = ShownPc(program)](const Warp& warp, u32 lane) mutable {
    u64 pc = shown(warp, lane);
    return Bytes(bytes_of(pc).begin(), bytes_of(pc).end());
  };
}

Question ask_stack(const Program& program) {
  return [&program, shown = ShownPc(program), waits = Waits(program)](const Warp& warp,
                                                                      u32 lane) mutable {
    const u64 pc = shown(warp, lane);
    const Wait wait = waits.of(warp, lane, pc);
    Writer answer;
    answer.put<u64>(wait.kind).put<u64>(wait.which).put(wait.state);
    answer.put<u64>(program.at_fault(warp, lane) ? 1 : 0);
    CallStack stack(program, warp, lane, pc);
    for (const u64 frame : stack.pcs()) answer.put(frame);
    return answer.bytes;
  };
}

Question ask_value(const Program& program, std::map<u64, Probe> probes) {
  return [&program, probes = std::move(probes), shown = ShownPc(program),
          reads = LaneView::SharedReads(),
          current = WarpId{}](const Warp& warp, u32 lane) mutable -> std::optional<Bytes> {
    const u64 pc = shown(warp, lane);
    const auto probe = probes.find(pc);
    if (probe == probes.end()) return {};
    if (std::exchange(current, warp.id) != warp.id) reads.clear();
    LaneView view(program, warp, lane, pc, reads);
    const std::optional<u64> value = evaluate(probe->second.code, view);
    if (!value) return {};
    if (probe->second.size == 0) return Writer().put(*value).bytes;
    return if_known([&] {
      Bytes contents(probe->second.size);
      view.read(*value, contents);
      return contents;
    });
  };
}

std::vector<Run> scan(const Program& program, const Filter& filter, Range part,
                      const Question& question) {
  const std::vector<Warp>& warps = program.device.warps();
  std::vector<Run> runs;
  for (u64 index = part.low; index < std::min<u64>(part.high, warps.size()); ++index) {
    const Warp& warp = warps[index];
    const u32 lanes = filter.lanes(program.device, warp);
    if (lanes == 0) continue;
    const u64 block = program.device.grid(warp.id.device, warp.grid).size.flatten(warp.block);
    for (const u32 lane : bits_of(lanes)) {
      const u32 thread = warp.first_thread + lane;
      std::optional<Bytes> answer = question(warp, lane);
      Run* last = runs.empty() ? nullptr : &runs.back();
      if (last != nullptr && last->last + 1 == thread && last->block == block &&
          last->grid == warp.grid && last->first_lane.warp.device == warp.id.device &&
          last->answer == answer) {
        last->last = thread;
      } else {
        runs.push_back({{warp.id, lane}, warp.grid, block, thread, thread, std::move(answer)});
      }
    }
  }
  return runs;
}

}  // namespace cudaext
