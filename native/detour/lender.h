#pragma once

#include "detour/function_code.h"
#include "device/live.h"

namespace cudaext::detour {

/// Writes code. No call of the driver's does, but a kernel's own store can.
///
/// So a warp that is stopped at a store is lent our addresses and words. That one store turns the
/// NOPs after its function into a loop that copies, and leads the warp there. The loop ends at the
/// store again, with every register as it was.
class Lender {
 public:
  static constexpr int kFewestLanes = 16;
  /// Whether those lanes can write the loop with one such store.
  static bool is_enough(u32 lanes, const sass::Instruction& store);
  /// The stores of a function that will do.
  static std::set<u64> stores(const FunctionCode& code);

  /// `warp` is at one of those, and neither it nor the next instruction has a breakpoint.
  Lender(LiveDevice& device, const FunctionCode& code, const Warp& warp);

  /// Returns false if the GPU does not run the code that it is given. The warp has then made its
  /// own store, or is still at it. Throws DriverError if the warp cannot be put right.
  bool write(std::map<u64, Word> words);

 private:
  using Chunks = std::vector<std::pair<u64, Bytes>>;

  static Chunks chunks(const std::map<u64, Word>& words, u32 size);
  void set(u32 lane, RegisterFile file, u32 number, u32 value);
  void hand_over(std::span<const Chunks::value_type> part, u32 address, u32 data, i64 offset);
  void give_back();
  bool step_to(u64 pc);
  bool run_to(u64 pc);
  bool is_at(u64 pc);
  Chunks own_stores();
  bool enter_loop();

  LiveDevice& device_;
  Warp warp_;
  std::vector<u32> lanes_;
  u64 store_, loop_;
  sass::Instruction instruction_;
  sass::Access access_;
  sass::Instruction next_;
  u32 chunk_size_;
  std::map<std::tuple<u32, RegisterFile, u32>, u32> borrowed_;
};

}  // namespace cudaext::detour
