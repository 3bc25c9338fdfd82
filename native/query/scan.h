#pragma once

#include "view/program.h"

namespace cudaext {

/// Selects resident threads. What is left out matches anything.
struct Filter {
  std::optional<u32> device, sm, warp, lane;
  std::optional<i64> grid;
  std::optional<Dim3> cluster, block, thread;

  /// The lanes of `candidate` that match.
  u32 lanes(Device& gpus, const Warp& candidate) const;
};

/// Neighbouring threads of one block that gave the same answer.
struct Run {
  LaneId first_lane;
  i64 grid = 0;
  u64 block = 0;  ///< Flattened, like the threads.
  u32 first = 0;
  u32 last = 0;
  std::optional<Bytes> answer;
};

/// What to ask of each thread.
using Question = std::function<std::optional<Bytes>(const Warp&, u32 lane)>;

/// Its shown PC, as a u64.
Question ask_pc(const Program& program);
/// u64s: the three fields of its Wait, whether its warp has faulted, then the PC of each frame.
Question ask_stack(const Program& program);

/// Bytecode for the threads at one PC. With a size, it gives the address of the answer.
struct Probe {
  Bytes code;
  u32 size = 0;
};
/// The value of the probe for its PC; no answer where there is none or it fails.
Question ask_value(const Program& program, std::map<u64, Probe> probes);

/// Asks the matching threads of the resident warps with indices in `part`.
std::vector<Run> scan(const Program& program, const Filter& filter, Range part,
                      const Question& question);

}  // namespace cudaext
