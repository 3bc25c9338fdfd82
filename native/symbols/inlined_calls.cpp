#include "symbols/inlined_calls.h"

#include "symbols/cubin.h"

namespace cudaext {
namespace {

std::optional<Range> extent_of(const Die& die) {
  const auto* low = die.get<Die::Address>(DW_AT_low_pc);
  const auto* high = die.get<Die::Address>(DW_AT_high_pc);
  if (low == nullptr || high == nullptr) return {};
  return Range{low->value, high->value};
}

bool makes(const LineOfCode& row, const Die& call) {
  return !row.code.empty() && row.line == call.number(DW_AT_call_line) &&
         row.file == call.number(DW_AT_call_file);
}

u64 past_arguments(const Die& call, Range code, const LineAt& line_at) {
  LineOfCode row = line_at(code.low);
  // Arguments may count as the end of the line before.
  if (!makes(row, call) && row.code.low < code.low) row = line_at(row.code.high);
  return makes(row, call) && code.contains(row.code.high) ? row.code.high : code.low;
}

/// The inlined call that an entry is in, if any.
struct Caller {
  const Die* call = nullptr;
  u64 start = 0;
};

/// Starts `scope` no earlier than `floor`, and returns where the scope around it must have started.
u64 mend(Die& scope, u64 floor, Caller caller, const LineAt& line_at) {
  const std::optional<Range> code = extent_of(scope);
  const bool call = code && scope.tag == DW_TAG_inlined_subroutine;
  if (code) {
    floor = std::min(std::max(floor, code->low), code->high);
    if (call) floor = past_arguments(scope, {floor, code->high}, line_at);
  }
  u64 start = code ? floor : ~u64{0};
  for (Die& child : scope.children)
    start = std::min(start, mend(child, floor, call ? Caller{&scope, floor} : caller, line_at));
  if (code) scope.set(DW_AT_low_pc, Die::Address{start});
  if (!call || caller.call == nullptr) return start;
  const LineOfCode row = line_at(start - kInstructionSize);
  const bool left_out =
      row.code.low < caller.start && makes(row, scope) && !makes(row, *caller.call);
  return left_out ? row.code.low : start;
}

void collect(const Die& die, std::vector<Range>& into) {
  if (die.tag == DW_TAG_inlined_subroutine) {
    if (const std::optional<Range> code = extent_of(die)) into.push_back(*code);
    if (const auto* ranges = die.get<std::vector<Range>>(DW_AT_ranges))
      into.insert(into.end(), ranges->begin(), ranges->end());
  }
  for (const Die& child : die.children) collect(child, into);
}

}  // namespace

void mend_inlined_calls(Die& function, const LineAt& line_at) {
  for (Die& child : function.children) mend(child, 0, {}, line_at);
}

std::vector<Range> inlined_code(const Die& function) {
  std::vector<Range> code;
  collect(function, code);
  return code;
}

}  // namespace cudaext
