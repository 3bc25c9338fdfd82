#include "query/assertion.h"

#include "query/lane_past.h"
#include "view/call_stack.h"

namespace cudaext {
namespace {

std::optional<std::string> device_string(const Program& program, u64 address) {
  std::string text;
  while (text.size() < 1024) {
    const auto c =
        if_known([&] { return program.device.read_value<char>({}, Space::kGlobal, address++); });
    if (!c) return {};
    if (*c == 0) break;
    text += *c;
  }
  return text;
}

}  // namespace

// The driver's code has overwritten the arguments (text in R4:R5, file in R6:R7, line in R8), but
// they are constants. With -G they pass through a wrapper, so its caller is tried as well.
void add_assertion_text(const Program& program, const Warp& warp, Fault& fault) {
  CallStack stack(program, warp, fault.lane.lane, *fault.pc);
  sass::History::Now now = lane_now(program, warp, fault.lane.lane);
  now.pc = 0;
  for (size_t frame = 0; frame < std::min<size_t>(2, stack.pcs().size()); ++frame) {
    const CodePlace code = stack.place(frame);
    if (!code) return;
    const u64 call = stack.pcs()[frame] - (frame == 0 ? 0 : kInstructionSize);
    const sass::History history = program.history(code);
    const auto text_at = [&](u32 number) {
      const auto address = value_before(history, now, call, sass::File::kGeneral, number, true);
      return address ? device_string(program, *address) : std::nullopt;
    };
    if (const auto text = text_at(4)) {
      const auto file = text_at(6);
      const auto line = history.before(now, call, sass::File::kGeneral, 8);
      const std::string where = file && line ? " at " + *file + ":" + std::to_string(*line) : "";
      return fault.details.push_back("Assertion `" + *text + "` failed" + where + ".");
    }
    if (code.function->name.find("__assert") == std::string::npos) break;
  }
  fault.details.emplace_back("The assertion's text is in the program's standard error.");
}

}  // namespace cudaext
