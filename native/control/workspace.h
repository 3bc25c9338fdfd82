#pragma once

#include <functional>

#include "control/breakpoints.h"
#include "control/launches.h"
#include "control/publisher.h"
#include "query/writes.h"
#include "view/call_stack.h"

namespace cudaext {

/// What the stub, the plugin and the run in progress share. It outlives a run.
struct Workspace {
  Catalog catalog;
  Publisher publisher;
  Breakpoints breakpoints;
  std::vector<Watch> watches;
  LaunchPolicy launches;
  /// Whether conditions are tested on the GPU; nothing, if where that pays.
  std::optional<bool> detours;
  bool precise_faults = false;
  std::vector<std::string> warnings;
  std::vector<std::string> log;
  /// The plugin has work of its own to do before the GPU next runs.
  bool service_requested = false;
  /// Where a launch waits for its breakpoint.
  std::optional<u64> launch_mark;
  /// A write that waits for the same, and where that belongs.
  std::optional<std::pair<Write, u64>> write_mark;
  /// For each run's LiveDevice::on_grip.
  std::function<void(Grip)> on_grip = [](Grip) {};

  bool needs_service() {
    return service_requested || launch_mark || write_mark || !warnings.empty() || !log.empty() ||
           publisher.has_work(catalog);
  }
  /// Has symbols made for every frame of `stack`.
  void require_symbols(CallStack& stack) {
    for (size_t frame = 0; frame < stack.pcs().size(); ++frame) {
      if (const CodePlace place = stack.place(frame)) publisher.require(*place.module);
    }
  }
};

}  // namespace cudaext
