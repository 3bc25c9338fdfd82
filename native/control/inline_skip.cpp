#include "control/inline_skip.h"

namespace cudaext {
namespace {

/// The inlined calls' stretches that hold `pc`, which is at `place`, from the outermost.
std::vector<Range> calls_at(const CodePlace& place, u64 pc) {
  std::vector<Range> calls;
  if (!place || !place.module->inlined.contains(place.function)) return calls;
  std::ranges::copy_if(place.module->inlined.at(place.function), std::back_inserter(calls),
                       [&](Range code) { return code.contains(pc); });
  return calls;
}

}  // namespace

void InlineSkip::pass_calls_from(u32 device, u64 pc) {
  const CodePlace place = catalog_.place(device, pc);
  function_ = place.function;
  depth_ = calls_at(place, pc).size();
}

void InlineSkip::leave_call_at(u32 device, u64 pc) {
  pass_calls_from(device, pc);
  if (depth_ > 0) --depth_;
}

Range InlineSkip::widen(u32 device, u64 pc) const {
  if (function_ == nullptr) return {};
  const CodePlace place = catalog_.place(device, pc);
  const std::vector<Range> calls = calls_at(place, pc);
  if (calls.empty()) return {};
  return place.function == function_ && depth_ < calls.size() ? calls[depth_] : calls.back();
}

}  // namespace cudaext
