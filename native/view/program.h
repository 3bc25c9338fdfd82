#pragma once

#include "device/device.h"
#include "sass/history.h"
#include "sass/own_frame.h"
#include "sass/sync.h"
#include "symbols/catalog.h"

namespace cudaext {

/// A function's instructions, as its module's image has them.
std::vector<sass::Instruction> code_of(Module& module, const Function& function);

/// A stopped program: its devices joined with its code.
class Program {
 public:
  Program(Device& gpus, Catalog& modules) : device(gpus), catalog(modules) {}

  std::optional<sass::Instruction> instruction(u32 device_index, u64 address) const;
  sass::Flow flow(u32 device_index, u64 address) const;
  sass::Decode decoder(u32 device_index) const;
  /// The entry of the kernel that it belongs to.
  CodePlace kernel_of(const Warp& warp) const;
  /// Whether `address` is one that a call returns to.
  bool follows_call(u32 device_index, u64 address) const;
  /// Of the function at `place`.
  sass::History history(const CodePlace& place) const;
  /// Null unless the function at `place` realigns its stack.
  const sass::Realignment* realignment(const CodePlace& place) const;
  /// The instructions of the function at `place`: the device's own, if it gives them.
  Bytes code(const CodePlace& place) const;
  /// The warps of `warp`'s block, itself included.
  std::span<const Warp> block_of(const Warp& warp) const;
  struct Arrival : sass::BlockBarrier::Operands {
    u64 at = 0;
  };
  /// The block's barrier that the lane has just executed, if it surely has.
  std::optional<Arrival> barrier_behind(const Warp& warp, u32 lane) const;
  /// The same, if that still holds it.
  std::optional<Arrival> barrier_holding(const Warp& warp, u32 lane) const;
  bool waits_at_barrier(const Warp& warp, u32 lane) const {
    return barrier_holding(warp, lane).has_value();
  }
  /// Whether the lane is one of those that stand for its warp's fault or trap.
  bool at_fault(const Warp& warp, u32 lane) const;
  /// The instruction that the lane is at, as a user means it. The hardware's PC is already past a
  /// fault, a barrier that is being waited at, or a call into the driver.
  u64 shown_pc(const Warp& warp, u32 lane) const;
  /// The devices are about to run.
  void forget_stop();

  Device& device;
  Catalog& catalog;
  /// The warp that was found to have executed a trap instruction.
  std::optional<WarpId> trapped;
  /// The warp that was found to be about to fault.
  std::optional<WarpId> foreseen;
  /// A warp that is shown at the store which it has just made, and where that is.
  std::optional<std::pair<WarpId, u64>> stored;
  /// Warps that a step has freed from a barrier, and where they are. Nothing else tells.
  std::map<WarpId, u64> let_go;
  /// A warp that has run on since its fault, and those of its lanes that may have caused it.
  std::optional<std::pair<WarpId, u32>> suspects;

 private:
  struct Behind {
    u64 at;
    sass::Instruction instruction;
    sass::History history;
  };
  std::optional<Behind> find_barrier_behind(u32 device_index, u64 pc) const;
  std::optional<u64> assertion_call(LaneId lane) const;

  mutable std::map<std::pair<u32, u64>, std::optional<Behind>> barriers_behind_;
  mutable std::map<LaneId, std::optional<u64>> assertion_calls_;
  /// By module and function.
  mutable std::map<std::pair<u32, LinkAddress>, std::optional<sass::Realignment>> realignments_;
};

}  // namespace cudaext
