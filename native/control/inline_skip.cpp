#include "control/inline_skip.h"

namespace cudaext {

std::vector<Range> InlineSkip::calls_at(u32 device, u64 pc) const {
  std::vector<Range> calls;
  const CodePlace place = catalog_.place(device, pc);
  if (!place || !place.module->inlined.contains(place.function)) return calls;
  std::ranges::copy_if(place.module->inlined.at(place.function), std::back_inserter(calls),
                       [&](Range code) { return code.contains(pc); });
  return calls;
}

void InlineSkip::pass_calls_from(u32 device, u64 pc) {
  function_ = catalog_.place(device, pc).function;
  depth_ = calls_at(device, pc).size();
}

void InlineSkip::leave_call_at(u32 device, u64 pc) {
  pass_calls_from(device, pc);
  if (depth_ > 0) --depth_;
}

Range InlineSkip::widen(u32 device, u64 pc) const {
  if (function_ == nullptr) return {};
  const std::vector<Range> calls = calls_at(device, pc);
  if (calls.empty()) return {};
  const bool same_function = catalog_.place(device, pc).function == function_;
  return same_function && depth_ < calls.size() ? calls[depth_] : calls.back();
}

}  // namespace cudaext
