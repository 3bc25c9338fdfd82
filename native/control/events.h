#pragma once

#include <deque>

#include "control/workspace.h"

namespace cudaext {

/// Applies the driver's events to the catalog, and holds back their acknowledgement until
/// breakpoints are in place.
class EventPump {
 public:
  /// `hold` suspends the devices and looks at them. It returns whether there is a fault.
  EventPump(LiveDevice& device, Workspace& workspace, Launches& launches,
            std::function<bool()> hold)
      : device_(device), workspace_(workspace), launches_(launches), hold_(std::move(hold)) {}

  void pump();
  /// Whether a host thread is waiting for acknowledge().
  bool awaited() const { return awaited_ && queue_.empty(); }
  void acknowledge();
  Clock::time_point last_heard() const { return last_heard_; }

  bool attach_complete = false;
  bool detach_complete = false;

 private:
  /// Returns false to be asked again later.
  bool apply(const CUDBGEvent& event);
  void load_module(const CUDBGEvent& event);
  void load_functions(u32 device, u64 handle, u32 count);
  void unload(const std::function<bool(const Module&)>& gone);

  LiveDevice& device_;
  Workspace& workspace_;
  Launches& launches_;
  std::function<bool()> hold_;
  std::deque<CUDBGEvent> queue_;
  std::map<u32, u32> functions_seen_;  ///< By module id.
  u64 bytes_loaded_ = 0;
  bool awaited_ = false;
  Clock::time_point last_heard_;
};

}  // namespace cudaext
