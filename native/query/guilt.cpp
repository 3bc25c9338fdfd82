#include "query/guilt.h"

#include <cudadebugger.h>

#include "sass/history.h"
#include "symbols/host_abi.h"
#include "view/call_stack.h"

namespace cudaext {
namespace {

using sass::Access;
using sass::History;
/// The constant bank in which optimised code finds the addresses of variables.
constexpr u32 kAddressBank = 4;

template <typename Read>
auto attempt(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Unavailable&) {
    return {};
  }
}

History history_of(const Program& program, u32 device, const CodePlace& code) {
  const Range function{code.module->address_of(code.function->code.low),
                       code.module->address_of(code.function->code.high)};
  return {program.decoder(device), function, code.module->architecture()};
}

History::Now lane_now(const Program& program, const Warp& warp, u32 lane) {
  Device& device = program.device;
  const LaneId id{warp.id, lane};
  const Grid grid = device.grid(warp.id.device, warp.grid);
  const auto read_register = [&device, id](History::File file, u32 number) {
    static constexpr std::array kFiles = {RegisterFile::kGeneral, RegisterFile::kUniform,
                                          RegisterFile::kPredicate};
    return attempt([&] { return device.read_register(id, kFiles[file], number); });
  };
  const auto read_constant = [&program, &device, id, grid](u32 bank, u32 offset) -> History::Word {
    const auto word = attempt([&] {
      return device.read_value<u32>(id, Space::kGlobal,
                                    device.constant_bank(grid, bank).low + offset);
    });
    const CodePlace kernel = program.catalog.place(grid.device, grid.entry);
    if (!word && bank == kAddressBank && kernel) {  // Dumps leave it out, but the image has it.
      const Bytes table = kernel.module->cubin().linked(".nv.constant4");
      if (u64{offset} + sizeof(u32) > table.size()) return {};
      return Reader(ByteSpan(table).subspan(offset), "a constant bank").get<u32>();
    }
    if (word || bank != 0) return word;
    return attempt([&] { return device.read_value<u32>(id, Space::kParameter, offset); });
  };
  const Dim3 thread = grid.block_size.unflatten(warp.first_thread + lane);
  std::map<u32, u32> special = {{0x00, lane},        {0x21, thread.x},     {0x22, thread.y},
                                {0x23, thread.z},    {0x25, warp.block.x}, {0x26, warp.block.y},
                                {0x27, warp.block.z}};
  if (!grid.clustered) special[0x88] = 0;  // The block's rank in its cluster.
  return {warp.pc[lane], read_register, read_constant, special};
}

std::optional<u64> pair_before(const History& history, const History::Now& now, u64 at,
                               History::File file, u32 number, bool wide) {
  const u32 zero = file == History::kGeneral ? sass::kZeroRegister : sass::kZeroUniform;
  const History::Word low = history.before(now, at, file, number);
  const History::Word high = wide && number != zero ? history.before(now, at, file, number + 1) : 0;
  if (!low || !high) return {};
  return u64{*high} << 32 | *low;
}

/// What one lane did with the faulting instruction.
struct Suspect {
  u32 lane = 0;
  std::optional<u64> address;
  Space space = Space::kGlobal;
  u64 offset = 0;  ///< In `space`.
  bool got_zero = false;
};

class Inquiry {
 public:
  Inquiry(const Program& program, const Warp& warp, const CodePlace& code, Access access)
      : program_(program),
        warp_(warp),
        code_(code),
        access_(access),
        grid_(program.device.grid(warp.id.device, warp.grid)) {
    const History history = history_of(program, warp.id.device, code);
    regrouped_ = !history.straight(*warp.error_pc, warp.pc[warp.leader()]);
    for (const u32 lane : bits_of(regrouped_ ? warp.valid : warp.active)) examine(history, lane);
  }

  /// The active lanes, without any that have joined them since the fault.
  u32 lanes_at_fault() const {
    u32 lanes = regrouped_ ? 0 : warp_.active;
    for (const Suspect& suspect : suspects_) lanes |= 1U << suspect.lane & warp_.active;
    return lanes;
  }

  void conclude(Fault& fault) const {
    if (regrouped_) fault.certainty = Fault::Certainty::kWarp;
    if (!suspects_.empty()) fault.lane.lane = suspects_.front().lane;
    std::vector<const Suspect*> guilty;
    const bool alignment = fault.code == CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS;
    for (const Suspect& suspect : suspects_) {
      if (!suspect.address) continue;
      if (alignment ? *suspect.address % access_.size != 0 : unmapped(suspect))
        guilty.push_back(&suspect);
    }
    if (guilty.empty()) {
      suggest(fault);
      if (fault.certainty == Fault::Certainty::kWarp && regrouped_ && some_exited())
        fault.details.emplace_back("The guilty thread may be among those that have exited.");
      return;
    }
    const Suspect& first = *guilty.front();
    fault.lane.lane = first.lane;
    fault.certainty = Fault::Certainty::kCertain;
    fault.address = first.address;
    std::string problem = "is not mapped";
    if (first.space == Space::kShared) problem = "is outside the block's shared memory";
    if (first.space == Space::kLocal) problem = "is outside the thread's stack";
    if (alignment) problem = "is not a multiple of " + std::to_string(access_.size);
    fault.details.push_back(describe(first) + ", which " + problem + ".");
    if (guilty.size() > 1) {
      fault.details.push_back(std::to_string(guilty.size() - 1) +
                              " more threads of this warp did the same.");
    }

    if (!alignment && first.space == Space::kGlobal) add_neighbourhood(*first.address, fault);
  }

 private:
  void examine(const History& history, u32 lane) {
    const u64 at = *warp_.error_pc;
    History::Now now = lane_now(program_, warp_, lane);
    now.pc = own_pc(lane);
    const std::optional<bool> executed = history.executed(now, at);
    if (executed == false) return;
    Suspect suspect{lane};
    const bool far = access_.space == Access::kGeneric || access_.space == Access::kGlobal;
    const auto base =
        pair_before(history, now, at, History::kGeneral, access_.base, access_.wide_base);
    const auto extra = pair_before(history, now, at, History::kUniform, access_.uniform, far);
    if (executed && base && extra) {
      const u64 address = (*base << access_.shift) + *extra + access_.offset;
      suspect.address = suspect.offset = far ? address : static_cast<u32>(address);
      for (const auto& [space, direct, window] :
           {std::tuple(Space::kShared, Access::kShared, grid_.shared_window),
            std::tuple(Space::kLocal, Access::kLocal, grid_.local_window)}) {
        const bool through = access_.space == Access::kGeneric && window != 0 &&
                             address - window < host::kWindowSize;
        if (through) suspect.offset -= window;
        if (through || access_.space == direct) suspect.space = space;
      }
      if (access_.space == Access::kGeneric && (grid_.local_window == 0 || grid_.clustered)) {
        suspect.space = Space::kGeneric;
        suspect.offset = address;
      }
    }
    if (access_.destination != sass::kZeroRegister && (executed || !regrouped_)) {
      suspect.got_zero =
          history.before(now, at + kInstructionSize, History::kGeneral, access_.destination) == 0U;
    }
    suspects_.push_back(suspect);
  }

  bool some_exited() const {
    const u64 threads = std::min<u64>(kWarpSize, grid_.block_size.volume() - warp_.first_thread);
    return bits_of(warp_.valid).size() < threads;
  }

  /// Where the lane is in the faulting function, which it may have left by a call.
  u64 own_pc(u32 lane) const {
    const auto inside = [&](u64 pc) {
      return program_.catalog.place(warp_.id.device, pc).function == code_.function;
    };
    if (inside(warp_.pc[lane])) return warp_.pc[lane];
    const auto callers = attempt([&] {
      return program_.device.return_addresses({warp_.id, lane});
    });
    for (const u64 address : callers.value_or(std::vector<u64>())) {
      if (inside(address - 1) && address > *warp_.error_pc) return address;
    }
    return warp_.pc[lane];
  }

  bool readable(u32 lane, Space space, u64 address) const {
    return attempt([&] {
             return program_.device.read_value<u8>({warp_.id, lane}, space, address);
           })
        .has_value();
  }

  /// A dump may have been written without a space; then nothing in it can be called unmapped.
  bool unmapped(const Suspect& suspect) const {
    bool present = program_.device.has_global_memory();
    if (suspect.space == Space::kShared) present = readable(suspect.lane, Space::kShared, 0);
    if (suspect.space == Space::kLocal)
      present = readable(suspect.lane, Space::kLocal, kTopOfStack);
    return present && !readable(suspect.lane, suspect.space, suspect.offset);
  }

  std::string describe(const Suspect& suspect) const {
    static constexpr std::array kVerbs = {"load from", "store to", "atomic operation on"};
    std::string space = "global";
    if (suspect.space == Space::kShared) space = "shared";
    if (suspect.space == Space::kLocal) space = "local";
    if (suspect.space == Space::kGeneric) space = "generic";
    return "It was a " + std::to_string(access_.size) + "-byte " + kVerbs[access_.kind] + " " +
           space + " address " + hex(*suspect.address);
  }

  /// Evidence short of proof: an address far from all the others, or a lone zero result.
  void suggest(Fault& fault) const {
    constexpr u64 kFar = u64{1} << 36;
    const auto remote = [&](const Suspect& one) {
      return one.address && std::ranges::all_of(suspects_, [&](const Suspect& other) {
               return &other == &one ||
                      (other.address && *other.address - *one.address + kFar > 2 * kFar);
             });
    };
    auto found = suspects_.end();
    if (suspects_.size() == 1) {
      if (regrouped_ && some_exited()) return;
      found = suspects_.begin();
      fault.certainty = regrouped_ && !std::has_single_bit(warp_.valid)
                            ? Fault::Certainty::kLikely
                            : Fault::Certainty::kCertain;
      // Another may have been guilty in an earlier turn of a loop.
      if (fault.certainty == Fault::Certainty::kLikely)
        fault.details.emplace_back("The other threads of its warp last went around this access.");
    } else if (std::ranges::count_if(suspects_, remote) == 1) {
      found = std::ranges::find_if(suspects_, remote);
      fault.certainty = Fault::Certainty::kLikely;
      fault.details.emplace_back(
          "Its address is far from those of all the other threads of its warp.");
    } else if (std::ranges::count(suspects_, true, &Suspect::got_zero) == 1) {
      found = std::ranges::find(suspects_, true, &Suspect::got_zero);
      fault.certainty = Fault::Certainty::kLikely;
      fault.details.emplace_back("A faulting load gives zero, and in this warp only its load did.");
    }
    if (found == suspects_.end()) return;
    fault.lane.lane = found->lane;
    fault.address = found->address;
    if (found->address) fault.details.insert(fault.details.begin(), describe(*found) + ".");
  }

  /// The driver does not list allocations. The kernel's pointer parameters show where some are.
  void add_neighbourhood(u64 address, Fault& fault) const {
    const CodePlace kernel = program_.catalog.place(grid_.device, grid_.entry);
    if (!kernel) return;
    const auto distance = [&](u64 other) {
      return std::max(address, other) - std::min(address, other);
    };
    std::optional<std::pair<u64, u64>> nearest;  // A pointer, and the parameter that holds it.
    u64 ordinal = 0;
    for (const Parameter& parameter : kernel.module->parameters(*kernel.function)) {
      for (u32 at = 0; at + 8 <= std::min<u32>(parameter.size, 512); at += 8) {
        const auto pointer = attempt([&] {
          return program_.device.read_value<u64>(fault.lane, Space::kParameter,
                                                 parameter.offset + at);
        });
        if (!pointer || (nearest && distance(*pointer) >= distance(nearest->first))) continue;
        if (readable(fault.lane.lane, Space::kGlobal, *pointer)) nearest = {*pointer, ordinal};
      }
      ++ordinal;
    }
    if (!nearest) return;
    const auto [pointer, holder] = *nearest;
    fault.details.push_back("The nearest allocation known is the one that kernel parameter " +
                            std::to_string(holder) + " points into: the address is " +
                            std::to_string(distance(pointer)) + " bytes " +
                            (address > pointer ? "after " : "before ") + hex(pointer) + ".");
  }

  const Program& program_;
  const Warp& warp_;
  CodePlace code_;
  Access access_;
  Grid grid_;
  bool regrouped_ = false;  ///< The lanes that are active now need not be those that were then.
  std::vector<Suspect> suspects_;
};

std::optional<std::string> device_string(const Program& program, u64 address) {
  std::string text;
  while (text.size() < 1024) {
    const auto c =
        attempt([&] { return program.device.read_value<char>({}, Space::kGlobal, address++); });
    if (!c) return {};
    if (*c == 0) break;
    text += *c;
  }
  return text;
}

}  // namespace

bool has_overflowed(const Program& program, LaneId lane) {
  const auto at = [&](u64 address) {
    return attempt([&] { return program.device.read_value<u8>(lane, Space::kLocal, address); });
  };
  const auto pointer =
      attempt([&] { return program.device.read_register(lane, RegisterFile::kGeneral, 1); });
  return pointer && *pointer < kTopOfStack && at(kTopOfStack) && !at(*pointer);
}

void trace_access(Program& program, const Warp& warp, Fault& fault) {
  const CodePlace code = program.catalog.place(warp.id.device, *warp.error_pc);
  const auto instruction = program.instruction(warp.id.device, *warp.error_pc);
  if (code && !sass::is_known(code.module->architecture())) {
    fault.details.push_back("The instructions of sm_" +
                            std::to_string(code.module->architecture()) +
                            " are not known to cudaext.");
  }
  const std::optional<Access> access = instruction ? instruction->memory_access() : std::nullopt;
  if (!access) {
    // An asynchronous copy, say. A lane that is alone now need not have been then.
    if (code && fault.name == "Illegal address" &&
        !history_of(program, warp.id.device, code).straight(*warp.error_pc, warp.pc[warp.leader()]))
      fault.certainty = Fault::Certainty::kWarp;
    return;
  }
  const Inquiry inquiry(program, warp, code, *access);
  inquiry.conclude(fault);
  program.suspects = {warp.id, inquiry.lanes_at_fault() | 1U << fault.lane.lane};
}

// The driver's code has overwritten the arguments (text in R4:R5, file in R6:R7, line in R8), but
// they are constants. With -G they pass through a wrapper, so its caller is tried as well.
void add_assertion_text(const Program& program, const Warp& warp, Fault& fault) {
  CallStack stack(program, warp, fault.lane.lane, *fault.pc);
  History::Now now = lane_now(program, warp, fault.lane.lane);
  now.pc = 0;
  for (size_t frame = 0; frame < std::min<size_t>(2, stack.pcs().size()); ++frame) {
    const CodePlace code = stack.place(frame);
    if (!code) return;
    const u64 call = stack.pcs()[frame] - (frame == 0 ? 0 : kInstructionSize);
    const History history = history_of(program, warp.id.device, code);
    const auto text_at = [&](u32 number) {
      const auto address = pair_before(history, now, call, History::kGeneral, number, true);
      return address ? device_string(program, *address) : std::nullopt;
    };
    if (const auto text = text_at(4)) {
      const auto file = text_at(6);
      const History::Word line = history.before(now, call, History::kGeneral, 8);
      const std::string where = file && line ? " at " + *file + ":" + std::to_string(*line) : "";
      return fault.details.push_back("Assertion `" + *text + "` failed" + where + ".");
    }
    if (code.function->name.find("__assert") == std::string::npos) break;
  }
  fault.details.emplace_back("The assertion's text is in the program's standard error.");
}

}  // namespace cudaext
