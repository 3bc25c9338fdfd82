#pragma once

#include "view/call_stack.h"
#include "view/machine.h"

namespace cudaext {

/// A lane as a thread of the host architecture: the registers and addresses of host_abi.h.
/// Valid until the device moves.
class LaneView final : public Machine {
 public:
  /// Values that the lanes of one warp have in common, so that each is read once.
  using SharedReads = std::map<std::pair<u64, u64>, Bytes>;

  LaneView(const Program& program, const Warp& warp, u32 lane, u64 pc);
  /// A quick view for conditions: it has the innermost frame alone.
  LaneView(const Program& program, const Warp& warp, u32 lane, u64 pc, SharedReads& reads);

  std::optional<u64> register_value(u32 number) override;
  void read(u64 address, std::span<u8> out) override;
  void write(u64 address, ByteSpan data);

  const Warp& warp() const { return warp_; }
  LaneId lane() const { return {warp_.id, lane_}; }
  bool exited() const { return !warp_.has(lane_); }
  u64 pc() const { return pc_; }
  CallStack& stack() { return stack_; }
  /// These three throw Unavailable if the lane has exited.
  const Grid& grid();
  u64 local_window();
  u64 shared_window();
  /// The frame whose record holds `address`. Throws Unavailable.
  size_t frame_at(u64 address);
  /// Says which function has just returned, so that gdb finds its result where it expects.
  void set_returned(const FrameLayout& layout) { returned_ = layout; }

 private:
  size_t depth();
  bool unwinds_by_default();
  std::optional<u64> result_register(u32 number);
  Bytes builtins();
  const Slot& slot_at(size_t frame, u64 offset);
  void read_record(u64 address, std::span<u8> out);
  std::pair<Space, u64> resolve(u64 address);

  const Program& program_;
  Warp warp_;
  u32 lane_;
  u64 pc_;
  CallStack stack_;
  SharedReads* shared_reads_ = nullptr;
  std::optional<Grid> grid_;
  std::optional<FrameLayout> returned_;
  std::map<u64, Bytes> slots_;
};

}  // namespace cudaext
