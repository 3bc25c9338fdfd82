#include "query/guilt.h"

#include <cudadebugger.h>

#include "query/lane_past.h"
#include "view/call_stack.h"

namespace cudaext {
namespace {

using sass::Access;
using sass::File;
using sass::History;
using Certainty = Fault::Certainty;

/// Whether the exception says that there is nothing at some lane's address.
bool is_bad_address(u32 code) {
  return code == CUDBG_EXCEPTION_WARP_OUT_OF_RANGE_ADDRESS ||
         code == CUDBG_EXCEPTION_DEVICE_ILLEGAL_ADDRESS ||
         code == CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS ||
         code == CUDBG_EXCEPTION_CLUSTER_OUT_OF_RANGE_ADDRESS ||
         code == CUDBG_EXCEPTION_WARP_MMU_FAULT;
}

/// What one lane did with the faulting instruction. What could not be found out is left empty.
struct Suspect {
  u32 lane = 0;
  std::optional<u64> address;
  Resolved place;
  std::optional<bool> guilty;  ///< By its own address alone.
  std::optional<bool> got_zero;
};

class Inquiry {
 public:
  Inquiry(const Program& program, const Warp& warp, const CodePlace& code, Access access)
      : program_(program),
        warp_(warp),
        code_(code),
        access_(access),
        grid_(program.device.grid(warp.id.device, warp.grid)),
        alignment_(warp.exception == CUDBG_EXCEPTION_WARP_MISALIGNED_ADDRESS) {
    const History history = program.history(code);
    regrouped_ = !history.straight(*warp.error_pc, warp.leader_pc());
    // Nothing waits for a store, so the warp can come round to the same place before it faults.
    lapped_ = access.far() && access.destination == sass::kZeroRegister &&
              (!code.function->kernel || history.in_loop(*warp.error_pc));
    for (const u32 lane : bits_of(regrouped_ || lapped_ ? warp.valid : warp.active)) {
      examine(history, lane);
    }
  }

  /// The active lanes, without any that have joined them since the fault.
  u32 lanes_at_fault() const {
    u32 lanes = regrouped_ ? 0 : warp_.active;
    for (const Suspect& suspect : suspects_) lanes |= 1U << suspect.lane & warp_.active;
    return lanes;
  }

  void conclude(Fault& fault) const {
    if (regrouped_ || lapped_) fault.certainty = Certainty::kWarp;
    if (!suspects_.empty()) fault.lane.lane = suspects_.front().lane;
    std::vector<const Suspect*> guilty = where([](const Suspect& it) { return it.guilty == true; });
    if (guilty.empty()) guilty = by_elimination();
    if (guilty.empty()) {
      suggest(fault);
      if (fault.certainty == Certainty::kWarp && (regrouped_ || lapped_) && some_exited())
        fault.details.emplace_back("The guilty thread may be among those that have exited.");
      return;
    }
    // A dump can lack the memory that the rest were right to use.
    const auto odd = std::ranges::find_if(guilty, [&](const Suspect* it) { return remote(*it); });
    const Suspect& first = odd != guilty.end() ? **odd : *guilty.front();
    fault.lane.lane = first.lane;
    fault.certainty = Certainty::kCertain;
    fault.address = first.address;
    if (!first.address) return;
    const std::string problem = first.guilty == true ? ", which " + problem_of(first) : "";
    fault.details.push_back(describe(first) + problem + ".");
    if (guilty.size() > 1 && odd == guilty.end()) {
      fault.details.push_back(std::to_string(guilty.size() - 1) +
                              " more threads of this warp did the same.");
    }
    if (!alignment_ && first.place.space == Space::kGlobal)
      add_neighbourhood(*first.address, fault);
  }

 private:
  template <typename Test>
  std::vector<const Suspect*> where(Test test) const {
    std::vector<const Suspect*> found;
    for (const Suspect& suspect : suspects_) {
      if (test(suspect)) found.push_back(&suspect);
    }
    return found;
  }

  void examine(const History& history, u32 lane) {
    const u64 at = *warp_.error_pc;
    History::Now now = lane_now(program_, warp_, lane);
    now.pc = own_pc(lane);
    const std::optional<bool> executed = history.executed(now, at);
    if (executed == false) return;
    Suspect suspect{lane};
    const auto base =
        value_before(history, now, at, File::kGeneral, access_.base, access_.wide_base);
    const auto extra = access_.uniform ? value_before(history, now, at, File::kUniform,
                                                      *access_.uniform, access_.far())
                                       : 0;
    if (executed && base && extra) {
      const u64 address = (*base << access_.shift) + *extra + access_.offset;
      suspect.address = access_.far() ? address : static_cast<u32>(address);
      suspect.place = resolve(*suspect.address);
      suspect.guilty = judge(suspect);
    }
    if (access_.destination != sass::kZeroRegister && (executed || !regrouped_)) {
      const auto got =
          history.before(now, at + kInstructionSize, File::kGeneral, access_.destination);
      if (got) suspect.got_zero = *got == 0;
    }
    if (!executed) unsure_ |= 1U << lane;
    suspects_.push_back(suspect);
  }

  Resolved resolve(u64 address) const {
    if (access_.space == Access::kGeneric) return grid_.resolve(address);
    if (access_.space == Access::kGlobal) return {Space::kGlobal, address};
    if (access_.space == Access::kLocal) return {Space::kLocal, address};
    const u32 own = grid_.rank_of(warp_.block);
    return {Space::kShared,
            address - (address / Grid::kWindowSize == own ? own * Grid::kWindowSize : 0), own};
  }

  bool block_absent() const { return warp_.exception == CUDBG_EXCEPTION_CLUSTER_BLOCK_NOT_PRESENT; }

  bool in_peer(const Suspect& suspect) const {
    return suspect.place.space == Space::kShared &&
           suspect.place.rank != grid_.rank_of(warp_.block);
  }

  /// The blocks of a cluster start together, so one that has no warp has ended.
  bool has_exited(u32 rank) const {
    Warp peer = warp_;
    peer.block = grid_.peer(warp_.block, rank);
    return program_.block_of(peer).empty();
  }

  std::optional<bool> judge(const Suspect& suspect) const {
    if (alignment_) return *suspect.address % access_.size != 0;
    if (block_absent()) {
      if (suspect.place.space == Space::kGeneric) return {};
      // One that is resident now may not have started then.
      if (in_peer(suspect) && !has_exited(suspect.place.rank)) return {};
      return in_peer(suspect);
    }
    if (!is_bad_address(warp_.exception)) return {};
    if (suspect.place.rank >= std::max<u64>(1, grid_.cluster.volume())) return true;
    // The blocks of a cluster have equal shared memories, so its own shows where any of them ends.
    const Presence presence = program_.device.presence({warp_.id, suspect.lane},
                                                       suspect.place.space, suspect.place.offset);
    if (presence == Presence::kUnknown) return {};
    return presence == Presence::kAbsent;
  }

  /// Someone is guilty. If every lane that can be is here, those that are not cleared are all
  /// guilty where there is one of them, or where they used one page.
  std::vector<const Suspect*> by_elimination() const {
    if ((regrouped_ || lapped_) && (!std::has_single_bit(warp_.valid) || some_exited())) return {};
    std::vector<const Suspect*> left =
        where([&](const Suspect& it) { return it.guilty != false || suspects_.size() == 1; });
    const auto beside_first = [&](const Suspect* it) {
      return it->address && it->place.space == Space::kGlobal && is_bad_address(warp_.exception) &&
             *it->address / kGpuPageSize == *left.front()->address / kGpuPageSize;
    };
    if (left.size() > 1 && !std::ranges::all_of(left, beside_first)) return {};
    return left;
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
    CallStack stack(program_, warp_, lane, warp_.pc[lane]);
    for (const u64 address : std::span(stack.pcs()).subspan(1)) {
      if (inside(address - 1) && address > *warp_.error_pc) return address;
    }
    return warp_.pc[lane];
  }

  std::string describe(const Suspect& suspect) const {
    static constexpr std::array kVerbs = {"load from", "store to", "atomic operation on"};
    std::string space = "global";
    if (suspect.place.space == Space::kShared) space = "shared";
    if (suspect.place.space == Space::kLocal) space = "local";
    if (suspect.place.space == Space::kGeneric) space = "generic";
    return std::string(access_.size == 8 ? "It was an " : "It was a ") +
           std::to_string(access_.size) + "-byte " + kVerbs[access_.kind] + " " + space +
           " address " + hex(*suspect.address);
  }

  std::string problem_of(const Suspect& suspect) const {
    if (alignment_) return "is not a multiple of " + std::to_string(access_.size);
    if (suspect.place.space == Space::kLocal) return "is outside the thread's stack";
    if (suspect.place.space != Space::kShared) return "is not mapped";
    if (suspect.place.rank == grid_.rank_of(warp_.block))
      return "is outside the block's shared memory";
    if (suspect.place.rank >= grid_.cluster.volume()) return "is in no block of the cluster";
    return std::string(block_absent() ? "is in" : "is outside") + " the shared memory of block " +
           to_string(grid_.peer(warp_.block, suspect.place.rank)) +
           (has_exited(suspect.place.rank) ? "; that block has exited"
                                           : "; that block has not exited");
  }

  /// Whether its address is far from those of all the others.
  bool remote(const Suspect& one) const {
    constexpr u64 kFar = u64{1} << 36;
    return one.address && suspects_.size() > 2 &&
           std::ranges::all_of(suspects_, [&](const Suspect& other) {
             return &other == &one ||
                    (other.address && *other.address - *one.address + kFar > 2 * kFar);
           });
  }

  /// Evidence short of proof. It counts only where the same is known of every other suspect.
  void suggest(Fault& fault) const {
    const auto open = where([](const Suspect& it) { return it.guilty != false; });
    const auto far = where([&](const Suspect& it) { return it.guilty != false && remote(it); });
    const auto zero =
        where([](const Suspect& it) { return it.guilty != false && it.got_zero != false; });
    const Suspect* found = nullptr;
    const char* reason = "";
    if (far.size() == 1) {
      found = far.front();
      reason = "Its address is far from those of all the other threads of its warp.";
    } else if (some_exited() && (regrouped_ || lapped_)) {
      return;
    } else if (suspects_.size() == 1 && open.size() == 1 && unsure_ == 0 && !lapped_) {
      found = open.front();
      reason = "The other threads of its warp last went around this access.";
    } else if (zero.size() == 1 && zero.front()->got_zero && is_bad_address(warp_.exception)) {
      found = zero.front();
      reason = "A faulting load gives zero, and in this warp only its load did.";
    }
    if (found == nullptr) return;
    fault.certainty = Certainty::kLikely;
    fault.lane.lane = found->lane;
    fault.address = found->address;
    if (found->address) fault.details.push_back(describe(*found) + ".");
    fault.details.emplace_back(reason);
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
        const auto pointer = if_known([&] {
          return program_.device.read_value<u64>(fault.lane, Space::kParameter,
                                                 parameter.offset + at);
        });
        if (!pointer || (nearest && distance(*pointer) >= distance(nearest->first))) continue;
        if (program_.device.presence(fault.lane, Space::kGlobal, *pointer) == Presence::kPresent)
          nearest = {*pointer, ordinal};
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
  bool alignment_;
  bool regrouped_ = false;  ///< The lanes that are active now need not be those that were then.
  bool lapped_ = false;     ///< Nor need they, although the warp seems to have come straight here.
  u32 unsure_ = 0;          ///< Suspects that may not have made the access at all.
  std::vector<Suspect> suspects_;
};

}  // namespace

u32 overflowed_lanes(const Program& program, const Warp& warp, u32 lanes) {
  u32 found = 0;
  for (const u32 lane : bits_of(lanes & warp.valid & ~warp.in_syscall)) {
    const LaneId id{warp.id, lane};
    const auto pointer = if_known([&] {
      return program.device.read_register(id, RegisterFile::kGeneral, sass::kStackPointer);
    });
    if (pointer && *pointer < kTopOfStack &&
        program.device.presence(id, Space::kLocal, *pointer) == Presence::kAbsent) {
      found |= 1U << lane;
    }
  }
  return found;
}

void trace_access(Program& program, const Warp& warp, Fault& fault) {
  const CodePlace code = program.catalog.place(warp.id.device, *warp.error_pc);
  const auto instruction = program.instruction(warp.id.device, *warp.error_pc);
  if (instruction && instruction->encoding() == nullptr) {
    fault.details.push_back("The instructions of sm_" +
                            std::to_string(code.module->architecture()) +
                            " are not known to cudaext.");
  }
  const std::optional<Access> access = instruction ? instruction->memory_access() : std::nullopt;
  if (!access) {
    // An asynchronous copy, say. A lane that is alone now need not have been then.
    if (is_bad_address(warp.exception) &&
        (!code || !program.history(code).straight(*warp.error_pc, warp.leader_pc())))
      fault.certainty = Certainty::kWarp;
    return;
  }
  const Inquiry inquiry(program, warp, code, *access);
  inquiry.conclude(fault);
  program.suspects = {warp.id, inquiry.lanes_at_fault() | 1U << fault.lane.lane};
}

}  // namespace cudaext
