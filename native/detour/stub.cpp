#include "detour/stub.h"

namespace cudaext::detour {
namespace {

using sass::Flow;

std::vector<u32> spare_pairs(const FunctionCode& code, const std::set<u32>& busy) {
  std::vector<u32> pairs;
  for (u32 first = 2, count = code.registers(); first + 1 < count; first += 2) {
    if (!busy.contains(first) && !busy.contains(first + 1)) pairs.push_back(first);
  }
  return pairs;
}

}  // namespace

Stub::Stub(const FunctionCode& code, u64 site, const Question& question,
           const std::function<bool(u64)>& taken)
    : code_(code), site_(site) {
  if (site < code.range().low + kInstructionSize)
    throw Unavailable("it is at its function's first instruction");
  if (code.uses_warpgroups()) throw Unavailable("its kernel's tensor cores use registers unseen");
  if (!code.can_displace(site)) throw Unavailable("its instruction cannot be moved");
  const std::set<u32> busy = code.in_flight(site);
  for (const u32 number : registers_of(question.truth)) {
    if (busy.contains(number)) throw Unavailable("one of its values is still being loaded there");
  }
  loads_stack_ = busy.contains(sass::kStackPointer);
  if (loads_stack_ && !code.has_first_stack(site))
    throw Unavailable("the stack is not yet set up there");
  check_ = generate(question, spare_pairs(code, busy));
  const u64 before = site - kInstructionSize;
  falls_in_ = code.can_displace(before) && !taken(before);
  for (u64 pc = code.range().low; pc < code.range().high; pc += kInstructionSize) {
    const sass::Instruction& in = code.at(pc);
    if (pc != before && in.flow() == Flow::kBranch && in.target(pc) == site && !taken(pc))
      branches_.insert(pc);
  }
}

std::set<u64> Stub::diverted() const {
  std::set<u64> all = branches_;
  if (falls_in_) all.insert(site_ - kInstructionSize);
  return all;
}

Stub::Placed Stub::at(u64 address, u64 onward) const {
  Placed out;
  const u64 start = address, test = start + (falls_in_ ? kInstructionSize : 0);
  out.test = test;
  const auto put = [&](Word word, StandIn meaning) {
    out.words[address] = word;
    out.stand_ins[address] = std::move(meaning);
    address += kInstructionSize;
  };
  const auto put_all = [&](std::span<const Word> words, const StandIn& meaning) {
    for (const Word word : words) put(word, meaning);
  };
  const auto displace = [&](u64 pc) {
    const sass::Instruction& in = code_.at(pc);
    Word word = displaced(Word::of(in));
    if (in.flow() == Flow::kBranch)
      word = retargeted(word, address, in.target(pc) == site_ ? test : in.target(pc));
    put(word, {pc});
  };
  const StandIn before{site_}, borrowed{site_, check_.pairs}, all{site_, check_.pairs, true};

  if (falls_in_) {
    out.words[site_ - kInstructionSize] = branch(site_ - kInstructionSize, start);
    displace(site_ - kInstructionSize);
  }
  for (const u64 pc : branches_) out.words[pc] = retargeted(Word::of(code_.at(pc)), pc, test);
  if (loads_stack_) put(repeated_load(Word::of(code_.at(code_.range().low))), before);
  put_all(std::span(check_.save).first(check_.pairs.size()), before);
  put_all(std::span(check_.save).subspan(check_.pairs.size()), borrowed);
  put_all(check_.test, all);
  put(branch(address, address + (check_.restore.size() + 3) * kInstructionSize).when(0), all);
  put_all(check_.restore, all);
  displace(site_);
  put(branch(address, onward), {site_ + kInstructionSize});
  put_all(check_.restore, all);
  put(branch(address, site_), before);
  return out;
}

}  // namespace cudaext::detour
