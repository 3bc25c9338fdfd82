#include "detour/lender.h"

#include "query/access.h"

namespace cudaext::detour {
namespace {

using sass::Flow;
using enum RegisterFile;

constexpr u64 kLoopSize = 3 * kInstructionSize;
/// The loop's registers.
constexpr u32 kAddress = 2, kData = 4;

[[noreturn]] void lose() {
  throw DriverError(
      "a warp that was lent to write a detour has gone astray, which can happen when another "
      "debugger has the same GPU; \"set cuda detours off\" avoids that",
      CUDBG_ERROR_UNKNOWN);
}

}  // namespace

bool Lender::is_enough(u32 lanes, const sass::Instruction& store) {
  const int count = std::popcount(lanes);
  const u64 bytes = u64{store.memory_access().value_or(sass::Access{}).size} * count;
  return count >= kFewestLanes && bytes >= kLoopSize + kInstructionSize;
}

std::set<u64> Lender::stores(const FunctionCode& code) {
  std::set<u64> found;
  if (code.padding().high - code.padding().low <= kLoopSize || code.registers() < kData + 2 ||
      code.uses_warpgroups())
    return found;
  for (u64 pc = code.range().low; pc + kInstructionSize < code.range().high;
       pc += kInstructionSize) {
    const sass::Instruction& in = code.at(pc);
    const std::optional<sass::Access> access = in.memory_access();
    if (!access || access->kind != sass::Access::kStore || !access->wide_base || access->uniform ||
        !is_enough(~0U, in) || (in.guarded() && in.guard() == sass::kTrue))
      continue;
    // A generic store with no descriptor has its fields in other places.
    if (access->space != sass::Access::kGlobal && !in.bit(91)) continue;
    const u32 data = access->source.value_or(sass::kZeroRegister);
    const bool apart = data + (access->size + 3) / 4 <= access->base || data > access->base + 1;
    // The driver steps by its own copy of the code, and takes the whole block over a barrier.
    const sass::Instruction& next = code.at(pc + kInstructionSize);
    if (apart && std::max(data, access->base) != sass::kZeroRegister &&
        next.flow() != Flow::kBarrier && code.can_displace(pc + kInstructionSize))
      found.insert(pc);
  }
  return found;
}

Lender::Lender(LiveDevice& device, const FunctionCode& code, const Warp& warp)
    : device_(device),
      warp_(warp),
      lanes_(bits_of(warp.active)),
      store_(warp.leader_pc()),
      loop_(code.padding().high - kLoopSize),
      instruction_(code.at(store_)),
      access_(instruction_.memory_access().value_or(sass::Access{})),
      next_(code.at(store_ + kInstructionSize)),
      chunk_size_(code.registers() >= kData + 4 ? 16 : 8) {}

Lender::Chunks Lender::chunks(const std::map<u64, Word>& words, u32 size) {
  Chunks all;
  for (const auto& [address, word] : words) {
    const Bytes bytes = Writer().put(word).bytes;
    for (u32 at = 0; at < bytes.size(); at += size)
      all.emplace_back(address + at, Bytes(bytes.begin() + at, bytes.begin() + at + size));
  }
  return all;
}

void Lender::set(u32 lane, RegisterFile file, u32 number, u32 value) {
  if (const std::tuple key(lane, file, number); !borrowed_.contains(key))
    borrowed_.emplace(key, device_.read_register({warp_.id, lane}, file, number));
  device_.write_register({warp_.id, lane}, file, number, value);
}

/// Lanes that are left over store the last chunk again.
void Lender::hand_over(std::span<const Chunks::value_type> part, u32 address, u32 data,
                       i64 offset) {
  for (size_t index = 0; const u32 lane : lanes_) {
    auto [to, bytes] = part[std::min(index++, part.size() - 1)];
    bytes.resize(std::max(bytes.size(), sizeof(u32)));
    set(lane, kGeneral, address, to - offset);
    set(lane, kGeneral, address + 1, (to - offset) >> 32);
    u32 number = data;
    for (Reader in(bytes, "code"); !in.done();) set(lane, kGeneral, number++, in.get<u32>());
  }
}

void Lender::give_back() {
  for (const auto& [where, value] : std::exchange(borrowed_, {})) {
    const auto [lane, file, number] = where;
    device_.write_register({warp_.id, lane}, file, number, value);
  }
}

bool Lender::step_to(u64 pc) {
  if (!device_.step({warp_.id, warp_.leader()})) lose();
  return is_at(pc);
}

bool Lender::run_to(u64 pc) {
  if (!device_.run_until(warp_.id, u64{1} << warp_.id.slot, pc)) lose();
  return is_at(pc);
}

bool Lender::is_at(u64 pc) {
  const std::optional<Warp> now = device_.warp(warp_.id);
  trace("detour", "the lender is at " + hex(now ? now->pc[warp_.leader()] : 0) + ", for " +
                      hex(pc) + ", with exception " + std::to_string(now ? now->exception : 0));
  return now && now->exception == 0 && now->active == warp_.active && now->leader_pc() == pc;
}

/// For each lane; empty where the guard fails.
Lender::Chunks Lender::own_stores() {
  Chunks all;
  for (const u32 lane : lanes_) {
    const std::optional<u64> address = address_ahead(device_, {warp_.id, lane}, instruction_);
    all.emplace_back(address.value_or(0),
                     address ? data_ahead(device_, {warp_.id, lane}, access_) : Bytes());
  }
  return all;
}

/// This is the self-test: the warp arrives only if the GPU runs what we have written. The driver
/// cannot read that back.
bool Lender::enter_loop() {
  const u64 next = store_ + kInstructionSize, back = loop_ + kInstructionSize;
  // The driver cannot step what it takes for an exit. It can run the warp to a NOP that it knows.
  const bool exits_next = next_.flow() == Flow::kExit;
  const u64 door = exits_next ? loop_ - kInstructionSize : loop_;
  const std::map<u64, Word> words = {
      {next, branch(next, door)},
      {loop_, store_like(Word::of(instruction_), kAddress, kData, chunk_size_)},
      {back, branch(back, loop_).when(0)},
      {back + kInstructionSize, branch(back + kInstructionSize, store_)}};
  const Chunks own = own_stores();
  hand_over(chunks(words, access_.size), access_.base, access_.source.value_or(0), access_.offset);
  for (const u32 lane : instruction_.guarded() ? lanes_ : std::vector<u32>())
    set(lane, kPredicate, instruction_.guard(), instruction_.guard_negated() ? 0 : 1);
  const bool stored = step_to(next);
  if (!stored && !is_at(store_)) lose();
  give_back();
  if (!stored) return false;
  device_.restore_code({warp_.id.device, store_});
  if ((!exits_next || run_to(door)) && step_to(loop_)) return true;
  const bool resident = device_.warp(warp_.id).has_value();
  for (size_t index = 0; const auto& [address, data] : own) {
    const LaneId lane{warp_.id, lanes_[index++]};
    if (!data.empty())
      device_.write(lane, resident ? Space::kGeneric : Space::kGlobal, address, data);
  }
  return false;
}

bool Lender::write(std::map<u64, Word> words) try {
  // A breakpoint that comes and goes at an exit would restore all of the function's code.
  words.emplace(store_ + kInstructionSize, Word::of(next_));
  const bool entered = enter_loop();
  const Chunks all = entered ? chunks(words, chunk_size_) : Chunks();
  for (std::span rest(all); !rest.empty();) {
    const size_t count = std::min(rest.size(), lanes_.size());
    hand_over(rest.first(count), kAddress, kData, 0);
    rest = rest.subspan(count);
    for (const u32 lane : lanes_) set(lane, kPredicate, 0, rest.empty() ? 0 : 1);
    if (!step_to(loop_ + kInstructionSize) ||
        !step_to(loop_ + (rest.empty() ? 2 * kInstructionSize : 0)))
      lose();
  }
  give_back();
  if (entered && !step_to(store_)) lose();
  if (!entered) device_.restore_code({warp_.id.device, store_ + kInstructionSize});
  for (const u64 address : {loop_, loop_ + kInstructionSize, loop_ + 2 * kInstructionSize})
    device_.restore_code({warp_.id.device, address});
  return entered;
} catch (const Unavailable&) {
  lose();
} catch (const AccessFailed&) {
  lose();
}

}  // namespace cudaext::detour
