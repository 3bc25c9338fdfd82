#include "control/run_state.h"

#include <array>

#include "util/trace.h"

namespace cudaext {
namespace {

using enum RunState::State;

constexpr std::array kStates = {"attaching", "stopped",  "running", "stepping",
                                "chasing",   "at-fault", "ending",  "detaching"};
constexpr std::array kEvents = {"attached", "continue", "step",    "chase",
                                "stop",     "fault",    "discard", "detach"};

constexpr std::optional<RunState::State> kNo;
using Row = std::array<std::optional<RunState::State>, kEvents.size()>;
// clang-format off
constexpr std::array<Row, kStates.size()> kTransitions = {{
  //                attached  continue    step        chase     stop        fault     discard   detach
  /* attaching */ {kStopped, kNo,        kNo,        kNo,      kAttaching, kNo,      kNo,      kDetaching},
  /* stopped   */ {kNo,      kRunning,   kStepping,  kNo,      kStopped,   kNo,      kNo,      kDetaching},
  /* running   */ {kNo,      kNo,        kStepping,  kNo,      kStopped,   kAtFault, kNo,      kDetaching},
  /* stepping  */ {kNo,      kNo,        kNo,        kChasing, kStopped,   kAtFault, kNo,      kDetaching},
  /* chasing   */ {kNo,      kNo,        kStepping,  kNo,      kStopped,   kAtFault, kNo,      kDetaching},
  /* at-fault  */ {kNo,      kEnding,    kEnding,    kNo,      kAtFault,   kNo,      kStopped, kDetaching},
  /* ending    */ {kNo,      kNo,        kNo,        kNo,      kAtFault,   kNo,      kNo,      kDetaching},
  /* detaching */ {kNo,      kDetaching, kDetaching, kNo,      kDetaching, kNo,      kNo,      kDetaching},
}};
// clang-format on

}  // namespace

void RunState::fire(Event event) {
  const std::optional<State> next = kTransitions.at(state_).at(event);
  const auto named = [&] { return std::string(kEvents.at(event)) + " when " + kStates.at(state_); };
  if (!next) throw std::logic_error("run control cannot " + named());
  if (tracing()) trace("state", named() + ": " + kStates.at(*next));
  state_ = *next;
}

}  // namespace cudaext
