#pragma once

#include "util/bytes.h"

namespace cudaext {

/// Where run control stands, as gdb sees it. The hardware lags behind: see RunControl.
class RunState {
 public:
  enum State : u8 {
    kAttaching,  ///< The driver replays what the program has done, and is answered at once.
    kStopped,
    kRunning,
    kStepping,  ///< One lane moves, and the rest of the GPU stands.
    kChasing,   ///< The whole GPU runs, so that a step which waits for others can end.
    kAtFault,   ///< Stopped, and gdb has been told of a fault.
    kEnding,    ///< gdb has gone on from that fault, so the program must end.
    kDetaching,
  };
  enum Event : u8 {
    kAttached,
    kContinue,
    kStep,
    kChase,
    kStop,
    kFault,
    kDiscard,  ///< gdb drops the fault, or never heard of it.
    kDetach,
  };

  explicit RunState(State first) : state_(first) {}

  /// Throws std::logic_error, which ends GPU debugging, if the table has no such transition.
  void fire(Event event);
  template <typename... States>
  bool is(States... states) const {
    return ((state_ == states) || ...);
  }
  /// gdb waits for a stop.
  bool moving() const { return is(kRunning, kStepping, kChasing, kEnding); }
  bool in_transition() const { return is(kAttaching, kDetaching); }

 private:
  State state_;
};

}  // namespace cudaext
