#include "sass/reach.h"

namespace cudaext::sass {
namespace {

constexpr size_t kMaxVisits = 20'000;
constexpr size_t kMaxCalls = 24;

class Search {
 public:
  Search(const Decode& decode, const std::function<bool(u64)>& is_stop, Loops loops)
      : decode_(decode), is_stop_(is_stop), loops_(loops) {}

  /// Adds what follows `instruction` to `work`. A callee is searched at once.
  void expand(u64 pc, const Instruction& instruction, std::vector<u64>& work) {
    const Flow flow = instruction.flow();
    if (flow == Flow::kBranch) work.push_back(instruction.target(pc));
    if (flow == Flow::kCall) {
      calls_.push_back(instruction.target(pc));
      walk({calls_.back()});
      calls_.pop_back();
    }
    const bool leaves = flow == Flow::kBranch || flow == Flow::kReturn;
    if (!leaves || !instruction.unconditional()) work.push_back(pc + kSize);
  }

  void walk(std::vector<u64> work) {
    while (!work.empty()) {
      const u64 pc = work.back();
      work.pop_back();
      if (!visited_.emplace(pc, calls_.empty()).second) continue;
      const std::optional<Instruction> instruction = decode_(pc);
      if (!instruction || is_stop_(pc) || visited_.size() > kMaxVisits || !safe(pc, *instruction)) {
        found.insert(pc);
      } else {
        expand(pc, *instruction, work);
      }
    }
  }

  std::set<u64> found;

 private:
  bool safe(u64 pc, const Instruction& instruction) const {
    switch (instruction.flow()) {
      case Flow::kNext:
      case Flow::kTrap:
        return true;
      case Flow::kBranch:
        if (instruction.target(pc) > pc) return true;
        return calls_.empty()
                   ? loops_.own.contains(pc) && loops_.own.contains(instruction.target(pc))
                   : loops_.of_callees;
      case Flow::kCall:
        return calls_.size() < kMaxCalls && decode_(instruction.target(pc)) &&
               std::ranges::count(calls_, instruction.target(pc)) == 0;
      case Flow::kReturn:
        return !calls_.empty();
      default:
        return false;
    }
  }

  const Decode& decode_;
  const std::function<bool(u64)>& is_stop_;
  Loops loops_;
  std::set<std::pair<u64, bool>> visited_;
  std::vector<u64> calls_;
};

}  // namespace

std::optional<std::set<u64>> frontier(const Decode& decode, u64 start,
                                      const std::function<bool(u64)>& is_stop, Loops loops) {
  const std::optional<Instruction> first = decode(start);
  if (!first) return {};
  const Flow flow = first->flow();
  const bool known_call = flow == Flow::kCall && decode(first->target(start));
  if (flow != Flow::kNext && flow != Flow::kBranch && !known_call) return {};
  Search search(decode, is_stop, loops);
  std::vector<u64> work;
  search.expand(start, *first, work);
  search.walk(work);
  return search.found;
}

std::set<u64> exits(const Decode& decode, Range code) {
  std::set<u64> result;
  u64 pc = code.low / kSize * kSize;
  for (; pc < code.high; pc += kSize) {
    const std::optional<Instruction> instruction = decode(pc);
    if (!instruction) return result;
    const Flow flow = instruction->flow();
    if (flow == Flow::kBranch) {
      if (!code.contains(instruction->target(pc))) result.insert(instruction->target(pc));
    } else if (flow != Flow::kNext && flow != Flow::kBarrier && flow != Flow::kTrap) {
      result.insert(pc);
    }
  }
  if (decode(pc)) result.insert(pc);
  return result;
}

}  // namespace cudaext::sass
