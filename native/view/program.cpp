#include "view/program.h"

#include <cudadebugger.h>

#include "sass/poll_loop.h"

namespace cudaext {
namespace {

constexpr u64 kLongestDeferral = 256 * kInstructionSize;

std::optional<sass::Instruction> in_image(const Catalog& catalog, u32 device_index, u64 address) {
  const CodePlace place = catalog.place(device_index, address);
  if (!place || address % kInstructionSize != 0) return {};
  const ByteSpan section = place.module->cubin().code(section_of(place.link));
  if (static_cast<u32>(place.link) + kInstructionSize > section.size()) return {};
  Reader image(section.subspan(static_cast<u32>(place.link)), "a function");
  return sass::Instruction(image, place.module->architecture());
}

}  // namespace

std::vector<sass::Instruction> code_of(Module& module, const Function& function) {
  std::vector<sass::Instruction> code;
  Reader in(module.cubin().code(section_of(function.code.low)), "a function");
  in.seek(static_cast<u32>(function.code.low));
  for (LinkAddress at = function.code.low; at < function.code.high; at += kInstructionSize)
    code.emplace_back(in, module.architecture());
  return code;
}

std::optional<sass::Instruction> Program::instruction(u32 device_index, u64 address) const {
  const auto from_image = in_image(catalog, device_index, address);
  if (!from_image || from_image->flow() != sass::Flow::kCall) return from_image;
  // Only the device's copy has the addresses of functions that were loaded lazily.
  const auto bytes = if_known([&] {
    return device.read_value<std::array<u8, kInstructionSize>>({{device_index}}, Space::kCode,
                                                               address);
  });
  if (!bytes) return from_image;
  Reader loaded(*bytes, "a function");
  return sass::Instruction(loaded, catalog.place(device_index, address).module->architecture());
}

Bytes Program::code(const CodePlace& place) const {
  if (!place) throw Unavailable("there is no GPU code at that address");
  const Range range = place.function->code;
  const ByteSpan image = place.module->cubin()
                             .code(section_of(range.low))
                             .subspan(static_cast<u32>(range.low), range.high - range.low);
  const auto from_device = [&] {
    Bytes loaded(image.size());
    device.read({{place.module->origin().device}}, Space::kCode,
                place.module->address_of(range.low), loaded);
    return loaded;
  };
  return if_known(from_device).value_or(Bytes(image.begin(), image.end()));
}

sass::Flow Program::flow(u32 device_index, u64 address) const {
  const auto found = instruction(device_index, address);
  return found ? found->flow() : sass::Flow::kUnknown;
}

sass::Decode Program::decoder(u32 device_index) const {
  return [this, device_index](u64 address) { return instruction(device_index, address); };
}

CodePlace Program::kernel_of(const Warp& warp) const {
  return catalog.place(warp.id.device, device.grid(warp.id.device, warp.grid).entry);
}

bool Program::follows_call(u32 device_index, u64 address) const {
  const auto before = in_image(catalog, device_index, address - kInstructionSize);
  return before && before->is_call();
}

sass::History Program::history(const CodePlace& place) const {
  const Module& module = *place.module;
  return {
      decoder(module.origin().device),
      {module.address_of(place.function->code.low), module.address_of(place.function->code.high)}};
}

const sass::Realignment* Program::realignment(const CodePlace& place) const {
  const arch::DriverBank* bank = place ? arch::driver_bank(place.module->architecture()) : nullptr;
  if (bank == nullptr) return nullptr;
  const auto [found, added] =
      realignments_.try_emplace({place.module->id(), place.function->code.low});
  std::optional<sass::Realignment>& known = found->second;
  if (added) known = sass::realignment(code_of(*place.module, *place.function), *bank);
  return known ? &*known : nullptr;
}

std::span<const Warp> Program::block_of(const Warp& warp) const {
  const auto key = [](const Warp& w) {
    return std::tuple(w.id.device, w.grid, w.block.z, w.block.y, w.block.x);
  };
  // Not equal_range: clang 14, which lints and fuzzes this, cannot compile libstdc++'s subrange.
  const std::vector<Warp>& warps = device.warps();
  return {std::ranges::lower_bound(warps, key(warp), {}, key),
          std::ranges::upper_bound(warps, key(warp), {}, key)};
}

// A warp that has arrived at a barrier goes on with arithmetic, and is held at whatever follows
// that.
std::optional<Program::Behind> Program::find_barrier_behind(u32 device_index, u64 pc) const {
  for (u64 at = pc - kInstructionSize; pc - at <= kLongestDeferral; at -= kInstructionSize) {
    const auto in = instruction(device_index, at);
    if (!in || in->flow() != sass::Flow::kBarrier) {
      if (in && passes_held_barrier(*in)) continue;
      return {};
    }
    // In `__syncthreads(); while (!flag);` it may as well have come round the loop.
    if (!block_barrier(*in) || sass::may_spin_from(decoder(device_index), pc)) return {};
    Behind found{at, *in, history(catalog.place(device_index, at))};
    if (at + kInstructionSize == pc) return found;
    const auto next = instruction(device_index, pc);
    if (!next || is_arithmetic(*next) || !found.history.straight(at, pc)) return {};
    return found;
  }
  return {};
}

std::optional<Program::Arrival> Program::barrier_behind(const Warp& warp, u32 lane) const {
  const u64 pc = warp.pc[lane];
  const auto [known, added] = barriers_behind_.try_emplace({warp.id.device, pc});
  if (added) known->second = find_barrier_behind(warp.id.device, pc);
  if (!known->second) return {};
  const auto& [at, in, past] = *known->second;
  const auto read = [&](RegisterFile file, u32 number) {
    return if_known([&] { return device.read_register({warp.id, lane}, file, number); });
  };
  const auto then = [&, at = at, &past = past](RegisterFile file, u32 number) {
    const auto unknown = [](u32, u32) { return sass::History::Word(); };
    return at + kInstructionSize == pc ? read(file, number)
                                       : past.before({pc, read, unknown, {}}, at, file, number);
  };
  if (in.guarded() && then(RegisterFile::kPredicate, in.guard()) != (in.guard_negated() ? 0 : 1))
    return {};
  const sass::BlockBarrier barrier = block_barrier(in).value_or(sass::BlockBarrier{});
  if (!barrier.source) return Arrival{barrier.given, at};
  const std::optional<u32> value = then(RegisterFile::kGeneral, *barrier.source);
  return value ? std::optional(Arrival{barrier.with(*value), at}) : std::nullopt;
}

// The driver does not say who waits. A barrier holds its warps until it has as many as it counts,
// or else the whole block.
std::optional<Program::Arrival> Program::barrier_holding(const Warp& warp, u32 lane) const {
  if (warp.broken && warp.runs(lane)) return {};
  if (const auto it = let_go.find(warp.id); it != let_go.end() && it->second == warp.pc[lane])
    return {};
  const auto barrier = barrier_behind(warp, lane);
  if (!barrier) return {};
  const bool went_on = warp.pc[lane] != barrier->at + kInstructionSize;
  bool someone_missing = false;
  u32 arrived = 0;
  for (const Warp& other : block_of(warp)) {
    const u64 pc = other.leader_pc();
    // That one has been let through.
    if (other.broken && pc > barrier->at && (went_on || pc == warp.pc[lane])) return {};
    const bool diverged = other.active != other.valid && other.active != 0;
    // Registers are slow to read.
    if (barrier->threads == 0 && (someone_missing || (!diverged && pc == warp.pc[lane]))) continue;
    const auto theirs = diverged ? std::nullopt : barrier_behind(other, other.leader());
    someone_missing |= !theirs || theirs->at != barrier->at;
    if (theirs && theirs->number == barrier->number) arrived += kWarpSize;
  }
  const bool holds = barrier->threads == 0 ? someone_missing : arrived < barrier->threads;
  return holds ? barrier : std::nullopt;
}

bool Program::at_fault(const Warp& warp, u32 lane) const {
  if (warp.exception == 0) return (trapped == warp.id || foreseen == warp.id) && warp.runs(lane);
  return suspects && suspects->first == warp.id ? (suspects->second >> lane & 1) != 0
                                                : warp.runs(lane);
}

// In optimised code, the driver gives a PC near the kernel's entry. The call's own return address
// is still where the calling convention puts it, but a live driver gives that only at first.
std::optional<u64> Program::assertion_call(LaneId lane) const {
  const auto [known, added] = assertion_calls_.try_emplace(lane);
  if (!added) return known->second;
  const auto back = if_known(
      [&] { return device.read_pair(lane, RegisterFile::kGeneral, sass::kReturnRegister); });
  if (back && follows_call(lane.warp.device, *back)) known->second = *back - kInstructionSize;
  return known->second;
}

void Program::forget_stop() {
  trapped.reset();
  foreseen.reset();
  stored.reset();
  let_go.clear();
  assertion_calls_.clear();
  barriers_behind_.clear();
}

u64 Program::shown_pc(const Warp& warp, u32 lane) const {
  const u64 pc = warp.pc[lane];
  const u32 asserting = warp.in_syscall != 0 ? warp.in_syscall : warp.active;
  if (warp.exception == CUDBG_EXCEPTION_WARP_ASSERT && (asserting >> lane & 1) != 0) {
    if (const auto call = assertion_call({warp.id, lane})) return *call;
  }
  if (warp.exception != 0 && warp.error_pc && at_fault(warp, lane)) return *warp.error_pc;
  if (stored && stored->first == warp.id && warp.runs(lane)) return stored->second;
  const bool inside = (warp.in_syscall >> lane & 1) != 0 || (trapped == warp.id && warp.runs(lane));
  if (inside) return pc - kInstructionSize;
  const auto barrier = barrier_holding(warp, lane);
  return barrier ? barrier->at : pc;
}

}  // namespace cudaext
