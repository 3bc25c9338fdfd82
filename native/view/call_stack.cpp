#include "view/call_stack.h"

#include "symbols/locations.h"

namespace cudaext {
namespace {

using sass::kStackPointer;

[[noreturn]] void lost() { throw Unavailable("that register's value has not been kept"); }

}  // namespace

CallStack::CallStack(const Program& program, const Warp& warp, u32 lane, u64 pc)
    : program_(program),
      lane_{warp.id, lane},
      grid_(warp.grid),
      pc_(pc),
      hardware_pc_(warp.pc[lane]),
      exited_(!warp.has(lane)),
      faulted_(warp.exception != 0 && warp.runs(lane)),
      in_syscall_((warp.in_syscall >> lane & 1) != 0),
      left_function_(exited_ ||
                     (pc != hardware_pc_ &&
                      program.catalog.place(warp.id.device, pc).function !=
                          program.catalog.place(warp.id.device, hardware_pc_).function)) {}

const std::vector<u64>& CallStack::pcs() {
  if (!pcs_.empty()) return pcs_;
  pcs_ = {pc_};
  const CodePlace top = place(0);
  if (exited_ || (top && top.function->kernel)) return pcs_;
  std::vector<u64> callers = if_known([&] {
                               return program_.device.return_addresses(lane_);
                             }).value_or(std::vector<u64>{0});
  // The driver gives 0 for a return address that it cannot read, as when the stack has overflowed,
  // and rubbish where the compiler's rules are wrong.
  const auto unread = std::ranges::find_if(callers, [&](u64 address) {
    const CodePlace call = program_.catalog.place(lane_.warp.device, address - 1);
    if (!call) return true;
    return arch::encoding(call.module->architecture()) != nullptr &&
           !program_.follows_call(lane_.warp.device, address);
  });
  bool cut = unread != callers.end();
  callers.erase(unread, callers.end());
  // A dump has no stack for a thread that has called where there is no code.
  if (!top && faulted_ && callers.empty()) {
    const std::optional<u64> back = if_known([&] {
      return program_.device.read_pair(lane_, RegisterFile::kGeneral, sass::kReturnRegister);
    });
    cut = back && program_.follows_call(lane_.warp.device, *back);
    if (cut) callers = {*back};
  }
  if (left_function_) {  // It has either made a call since, or returned.
    const auto own = std::ranges::find_if(callers, [&](u64 address) {
      return program_.catalog.place(lane_.warp.device, address - 1).function == top.function;
    });
    if (own != callers.end()) {
      callers.erase(callers.begin(), own + 1);
    } else if (!cut) {
      callers.insert(callers.begin(), hardware_pc_);
    } else {
      callers.clear();
    }
  }
  cut |= top && callers.empty();  // The driver cannot unwind a detour.
  callers.resize(std::min(callers.size(), kMaxFrames - 1));
  pcs_.insert(pcs_.end(), callers.begin(), callers.end());
  cut |= drop_misread_callers();
  while (cut && !in_syscall_ && pcs_.size() < kMaxFrames) {
    const std::optional<u64> caller = if_known([&] { return return_address(pcs_.size() - 1); });
    if (!caller) break;
    pcs_.push_back(*caller);
  }
  return pcs_;
}

bool CallStack::drop_misread_callers() {
  const CodePlace last = place(pcs_.size() - 1);
  const bool reaches_kernel = last && last.function->kernel;
  for (size_t frame = 0; frame + 2 < pcs_.size(); ++frame) {
    if (program_.realignment(place(frame)) == nullptr) continue;
    const std::optional<u32> gap =
        in_syscall_ ? std::nullopt
                    : if_known([&] { return entry_stack(frame) - frame_base(frame); });
    if (gap ? *gap == 0 : reaches_kernel) continue;
    pcs_.resize(frame + 2);
    return true;
  }
  return false;
}

u64 CallStack::return_address(size_t frame) {
  const CodePlace code = place(frame);
  if (!code || code.function->kernel) lost();
  const UnwindRow& rules = row(frame);
  const auto word = [&](u32 number) {
    if (const auto saved =
            if_known([&] { return read(frame + 1, Home::of(Home::kRegister, number)); }))
      return *saved;
    // The store that was to save it has faulted, but the register itself may be untouched.
    const auto read_now = [&](sass::File /*general*/, u32 wanted) {
      return if_known([&] { return read(0, Home::of(Home::kRegister, wanted)); });
    };
    const u64 entry = code.module->address_of(code.function->code.low);
    const auto kept = program_.history(code).before({hardware_pc_, read_now, {}, {}}, entry,
                                                    sass::File::kGeneral, number);
    if (frame != 0 || !kept) lost();
    return *kept;
  };
  const u32 low = rules.return_address.payload();
  if (rules.return_address.kind() != Home::kRegister) lost();
  const u64 address = rules.return_is_offset
                          ? code.module->address_of(link_address(section_of(code.link), word(low)))
                          : u64{word(low + 1)} << 32 | word(low);
  if (program_.follows_call(lane_.warp.device, address)) return address;
  // Past a call that optimised code has skipped, the rules still say that the address was moved.
  if (frame != 0 || rules.return_is_offset) lost();
  const u64 unmoved = program_.device.read_pair(lane_, RegisterFile::kGeneral, low);
  const auto call = program_.instruction(lane_.warp.device, unmoved - kInstructionSize);
  if (!call || call->flow() != sass::Flow::kCall ||
      call->target(unmoved - kInstructionSize) != code.module->address_of(code.function->code.low))
    lost();
  return unmoved;
}

CodePlace CallStack::place(size_t frame) {
  return program_.catalog.place(lane_.warp.device, frame == 0 ? pc_ : pcs()[frame] - 1);
}

CodePlace CallStack::executing(size_t frame) {
  if (left_function_) lost();
  return frame == 0 && !in_syscall_ ? program_.catalog.place(lane_.warp.device, hardware_pc_)
                                    : place(frame);
}

const UnwindRow& CallStack::row(size_t frame) {
  const CodePlace code = executing(frame);
  // A call to where there is no code has changed nothing but the return address.
  static const UnwindRow kAtEntry{Home::of(Home::kRegister, kStackPointer), 0, {}, true};
  if (frame == 0 && !code && hardware_pc_ - pc_ <= kInstructionSize && pcs().size() > 1 &&
      faulted_) {
    return kAtEntry;
  }
  const UnwindRow* found = code ? code.module->unwind_row(code.link) : nullptr;
  if (found == nullptr || found->cfa_base.kind() != Home::kRegister) lost();
  return *found;
}

// In a call to the driver the stack pointer is the driver's, so count down from the kernel's.
u32 CallStack::entry_stack_from_the_top(size_t frame) {
  const Grid grid = program_.device.grid(lane_.warp.device, grid_);
  const CodePlace kernel = place(pcs().size() - 1);
  const auto* bank = kernel ? arch::driver_bank(kernel.module->architecture()) : nullptr;
  if (bank == nullptr || !kernel.function->kernel) lost();
  auto stack = program_.device.read_value<u32>(
      lane_, Space::kGlobal, program_.device.constant_bank(grid, 0).low + bank->stack_top);
  for (size_t outer = pcs().size() - 1; outer > frame; --outer) {
    if (row(outer).cfa_base.payload() != kStackPointer) lost();
    stack -= row(outer).cfa_offset;
    if (const auto* realigned = program_.realignment(place(outer))) stack &= realigned->mask;
  }
  return stack;
}

u32 CallStack::entry_stack(size_t frame) {
  if (in_syscall_) return entry_stack_from_the_top(frame);
  const CodePlace code = executing(frame);
  const sass::Realignment* realigned = program_.realignment(code);
  if (realigned == nullptr) return frame_base(frame);
  const auto copies = realigned->copies.find(code.offset() / kInstructionSize * kInstructionSize);
  const u32 most_lost = ~realigned->mask;
  for (const u32 number : copies != realigned->copies.end() ? copies->second : std::vector<u32>()) {
    const Home home = Home::of(Home::kRegister, number);
    if (number == kStackPointer) return read(frame, home);
    // Optimised code can keep it in a register that its callees spare with no rule, or save by a
    // wrong one.
    const std::optional<u32> by_rule = if_known([&] { return read(frame, home); });
    const u32 value = by_rule ? *by_rule : read(0, home);
    if (value - frame_base(frame) <= most_lost) return value;
  }
  // A caller that is aligned at least as far leaves only one possibility.
  const auto* caller = frame + 1 < pcs().size() ? program_.realignment(place(frame + 1)) : nullptr;
  if (caller == nullptr || ~caller->mask < most_lost) lost();
  return (frame_base(frame) + most_lost) & realigned->mask;
}

u32 CallStack::frame_base(size_t frame) {
  if (in_syscall_) {
    const u32 entry = entry_stack_from_the_top(frame);
    const sass::Realignment* realigned = program_.realignment(place(frame));
    if (realigned == nullptr) return entry;
    const auto size = static_cast<u32>(row(frame).cfa_offset);
    return ((entry - size) & realigned->mask) + size;
  }
  while (frame_bases_.size() <= frame) {
    const size_t next = frame_bases_.size();
    const UnwindRow& rules = row(next);
    frame_bases_.push_back(read(next, rules.cfa_base) + rules.cfa_offset);
  }
  return frame_bases_[frame];
}

CallStack::Storage CallStack::locate(size_t frame, u32 number) {
  if (number == sass::kZeroRegister) return {Storage::kValue, 0};
  if (number == kStackPointer && frame > 0) return {Storage::kValue, entry_stack(frame - 1)};
  while (frame-- > 0) {
    if (row(frame).keeps_all) continue;
    const auto& rules = row(frame).rules;
    const auto rule = rules.find(Home::of(Home::kRegister, number));
    if (rule == rules.end() || rule->second.kind == UnwindRow::Rule::kLost) lost();
    if (rule->second.kind == UnwindRow::Rule::kSaved) {
      return {Storage::kLocal, static_cast<u32>(frame_base(frame) + rule->second.value)};
    }
    if (rule->second.kind == UnwindRow::Rule::kSavedAt) {
      return {Storage::kLocal,
              static_cast<u32>(read(frame, rule->second.base) + rule->second.value)};
    }
    if (rule->second.kind == UnwindRow::Rule::kMoved) {
      const Home moved{static_cast<u32>(rule->second.value)};
      if (moved.kind() != Home::kRegister) lost();
      number = moved.payload();
    }
  }
  require_innermost(0);
  return {Storage::kRegister, number};
}

void CallStack::require_innermost(size_t frame) const {
  if (frame != 0 || in_syscall_ || left_function_) lost();
}

u32 CallStack::read(size_t frame, Home home) {
  Device& device = program_.device;
  const u32 payload = home.payload();
  switch (home.kind()) {
    case Home::kRegister: {
      const Storage storage = locate(frame, payload);
      if (storage.kind == Storage::kValue) return storage.value;
      if (storage.kind == Storage::kLocal)
        return read(frame, Home::of(Home::kLocal, storage.value));
      return device.read_register(lane_, RegisterFile::kGeneral, storage.value);
    }
    case Home::kHalf:
    case Home::kUniformHalf: {
      const auto whole = home.kind() == Home::kHalf ? Home::kRegister : Home::kUniform;
      return read(frame, Home::of(whole, payload / 2)) >> payload % 2 * 16 & 0xffff;
    }
    case Home::kLocal:
      return device.read_value<u32>(lane_, Space::kLocal, payload);
    case Home::kSpill:
      return device.read_value<u32>(
          lane_, Space::kLocal,
          read(frame, Home::of(Home::kRegister, payload >> 16)) + (payload & 0xffff));
    case Home::kUniform:
      require_innermost(frame);
      return device.read_register(lane_, RegisterFile::kUniform, payload);
    case Home::kPredicate:
    case Home::kUniformPredicate:
      require_innermost(frame);
      return device.read_register(lane_,
                                  home.kind() == Home::kPredicate ? RegisterFile::kPredicate
                                                                  : RegisterFile::kUniformPredicate,
                                  payload & 7);
    default:
      lost();
  }
}

void CallStack::write(size_t frame, Home home, u32 value) {
  Device& device = program_.device;
  const u32 payload = home.payload();
  const auto store = [&](u32 address) {
    device.write(lane_, Space::kLocal, address, bytes_of(value));
  };
  switch (home.kind()) {
    case Home::kRegister: {
      const Storage storage = locate(frame, payload);
      if (storage.kind == Storage::kValue) lost();
      if (storage.kind == Storage::kLocal) return store(storage.value);
      return device.write_register(lane_, RegisterFile::kGeneral, storage.value, value);
    }
    case Home::kHalf:
    case Home::kUniformHalf: {
      const Home whole =
          Home::of(home.kind() == Home::kHalf ? Home::kRegister : Home::kUniform, payload / 2);
      const u32 shift = payload % 2 * 16;
      return write(frame, whole,
                   (read(frame, whole) & ~(0xffffU << shift)) | (value & 0xffff) << shift);
    }
    case Home::kLocal:
      return store(payload);
    case Home::kSpill:
      return store(read(frame, Home::of(Home::kRegister, payload >> 16)) + (payload & 0xffff));
    case Home::kUniform:
      require_innermost(frame);
      return device.write_register(lane_, RegisterFile::kUniform, payload, value);
    case Home::kPredicate:
    case Home::kUniformPredicate:
      require_innermost(frame);
      return device.write_register(lane_,
                                   home.kind() == Home::kPredicate
                                       ? RegisterFile::kPredicate
                                       : RegisterFile::kUniformPredicate,
                                   payload & 7, value);
    default:
      lost();
  }
}

std::vector<Home> CallStack::homes(size_t frame, const std::string& name, u32 word) {
  if (const std::optional<Home> fixed = fixed_home(name)) return {{fixed->code + word}};
  const CodePlace code = place(frame);
  if (!code) lost();
  // Where the hardware has run on past the shown PC, the value must have lasted that long.
  const u64 drift =
      frame == 0 && !in_syscall_ ? hardware_pc_ - pc_ / kInstructionSize * kInstructionSize : 0;
  const u64 offset =
      frame == 0 ? code.offset() / kInstructionSize * kInstructionSize : code.offset();
  std::vector<Home> result;
  for (const Residence& residence : code.module->register_map().find(code.function->name, name)) {
    if (residence.word == word && residence.live.contains(offset) &&
        residence.live.contains(offset + drift)) {
      result.push_back(residence.home);
    }
  }
  if (result.empty()) lost();
  return result;
}

void CallStack::read_slot(size_t frame, const Slot& slot, std::span<u8> out) {
  for (const auto& [name, size] : slot) {
    for (u32 at = 0; at < size; at += 4) {
      std::optional<u32> value;
      for (const Home home : homes(frame, name, at / 4)) {
        try {
          const u32 copy = read(frame, home);
          if (value && *value != copy) {
            value.reset();
            break;
          }
          value = copy;
        } catch (const Unavailable&) {  // Another copy may have been kept.
          continue;
        }
      }
      if (!value) lost();
      std::memcpy(&out[at], &*value, std::min<u32>(4, size - at));
    }
    out = out.subspan(size);
  }
}

void CallStack::write_slot(size_t frame, const Slot& slot, ByteSpan data) {
  for (const auto& [name, size] : slot) {
    for (u32 at = 0; at < size; at += 4) {
      u32 value = 0;
      std::memcpy(&value, &data[at], std::min<u32>(4, size - at));
      for (const Home home : homes(frame, name, at / 4)) write(frame, home, value);
    }
    data = data.subspan(size);
  }
}

}  // namespace cudaext
