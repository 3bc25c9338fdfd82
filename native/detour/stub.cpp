#include "detour/stub.h"

namespace cudaext::detour {
namespace {

using sass::Flow;

constexpr const char* kNextIsFixed = "the instruction after it cannot be moved";

std::vector<u32> spare_pairs(const FunctionCode& code, const std::set<u32>& busy) {
  std::vector<u32> pairs;
  for (u32 first = 2, count = code.registers(); first + 1 < count; first += 2) {
    if (!busy.contains(first) && !busy.contains(first + 1)) pairs.push_back(first);
  }
  return pairs;
}

}  // namespace

Stub::Stub(const FunctionCode& code, u64 site, const Question& question, Way way,
           const Among& is_site, const Among& is_diverted)
    : code_(code), site_(site), trap_(way == Way::kByTrap ? code.trap() : std::nullopt) {
  if (site < code.range().low + kInstructionSize)
    throw Unavailable("it is at its function's first instruction");
  if (code.uses_warpgroups()) throw Unavailable("its kernel's tensor cores use registers unseen");
  if (!code.can_displace(site)) throw Unavailable("its instruction cannot be moved");
  // A warp that has not taken a branch or an exit can come to it again unharmed.
  const Flow flow = code.at(site).flow();
  runs_next_ = way == Way::kRound && flow != Flow::kBranch && flow != Flow::kExit;
  const u64 next = site + kInstructionSize;
  if (runs_next_ && (!code.can_copy(next) || is_site(next))) throw Unavailable(kNextIsFixed);
  const std::set<u32> busy = code.in_flight(site);
  for (const u32 number : registers_of(question.truth)) {
    if (busy.contains(number)) throw Unavailable("one of its values is still being loaded there");
  }
  loads_stack_ = busy.contains(sass::kStackPointer);
  if (loads_stack_ && !code.has_first_stack(site))
    throw Unavailable("the stack is not yet set up there");
  const std::vector<u32> spare = spare_pairs(code, busy);
  if (way == Way::kByTrap && (!trap_ || spare.empty() || spare.front() != kLink))
    throw Unavailable(kNextIsFixed);
  check_ = generate(question, spare, trap_.has_value());
  if (!trap_) find_ways_in([&](u64 pc) { return is_site(pc) || is_diverted(pc); });
}

void Stub::find_ways_in(const Among& taken) {
  const u64 before = site_ - kInstructionSize;
  falls_in_ = code_.can_displace(before) && !taken(before);
  for (u64 pc = code_.range().low; pc < code_.range().high; pc += kInstructionSize) {
    const sass::Instruction& in = code_.at(pc);
    if (pc != before && in.flow() == Flow::kBranch && in.target(pc) == site_ && !taken(pc))
      branches_.insert(pc);
  }
}

std::set<u64> Stub::diverted() const {
  std::set<u64> all = branches_;
  if (falls_in_) all.insert(site_ - kInstructionSize);
  if (trap_) all.insert(site_);
  return all;
}

u64 Stub::size() const {
  const auto is_own = [](const auto& it) { return !it.second.shared; };
  return std::ranges::count_if(at(0, std::identity()).stand_ins, is_own) * kInstructionSize;
}

Stub::Placed Stub::at(u64 address, const std::function<u64(u64)>& landing) const {
  Placed out;
  const u64 start = address, next = site_ + kInstructionSize;
  const auto put = [&](Word word, StandIn meaning) {
    out.words[address] = word;
    out.stand_ins[address] = std::move(meaning);
    address += kInstructionSize;
  };
  const auto put_all = [&](std::span<const Word> words, const StandIn& meaning) {
    for (const Word word : words) put(word, meaning);
  };
  const auto after = [&](size_t count) { return address + (count + 1) * kInstructionSize; };
  const auto put_jump = [&](Word model, u64 shown, u64 target) {
    const u64 to = landing(target);
    put(retargeted(model, address, to), {.pc = shown, .jumps_to = to == target ? 0 : to});
  };
  const auto displace = [&](u64 pc) {
    const sass::Instruction& in = code_.at(pc);
    const Word word = displaced(Word::of(in));
    in.flow() == Flow::kBranch ? put_jump(word, pc, in.target(pc)) : put(word, {pc});
  };
  const StandIn before{site_}, borrowed{site_, check_.pairs}, all{site_, check_.pairs, true};

  if (falls_in_) {
    out.words[site_ - kInstructionSize] = branch(site_ - kInstructionSize, start);
    displace(site_ - kInstructionSize);
  }
  for (const u64 pc : branches_)
    out.words[pc] = retargeted(Word::of(code_.at(pc)), pc, test(start));
  if (loads_stack_) put(repeated_load(Word::of(code_.at(code_.range().low))), before);
  put_all(std::span(check_.save).first(check_.pairs.size()), before);
  put_all(std::span(check_.save).subspan(check_.pairs.size()), borrowed);
  put_all(check_.test, all);
  if (trap_) {
    const u64 back = after(3), way_back = *trap_ + 2 * kInstructionSize;
    put(branch(address, back).when(0, true), all);
    put(move_value(kLink, back), all);
    put(move_value(kLink + 1, back >> 32), all);
    put(branch(address, *trap_), all);
    out.words[site_] = branch(site_, start);
    // That is past the section's end, where the driver never puts its own copy back.
    out.words[way_back] = jump(kLink);
    for (u64 pc = *trap_; pc <= way_back; pc += kInstructionSize)
      out.stand_ins[pc] = {.pc = *trap_, .shared = true};
  } else {
    put(branch(address, after(check_.restore.size() + (runs_next_ ? 3 : 2))).when(0), all);
  }
  put_all(check_.restore, all);
  displace(site_);
  // A warp that makes a watched write is run to the next instruction, and so must come there.
  if (trap_) return put(branch(address, next), {next}), out;
  if (runs_next_) displace(next);
  const u64 onward = runs_next_ ? next + kInstructionSize : next;
  put_jump(branch(0, 0), onward, onward);
  put_all(check_.restore, all);
  put(branch(address, site_), before);
  return out;
}

}  // namespace cudaext::detour
