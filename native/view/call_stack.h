#pragma once

#include "view/program.h"

namespace cudaext {

/// One lane's physical frames, and the registers that each of them had. Frame 0 is the innermost.
/// Everything is read when it is first wanted. What is not known throws Unavailable.
class CallStack {
 public:
  /// A `warp` without the lane stands for one that has exited: only `pc` is known of it.
  CallStack(const Program& program, const Warp& warp, u32 lane, u64 pc);

  static constexpr size_t kMaxFrames = 1 << 12;

  /// Each frame's program counter, as far as the stack can be followed.
  const std::vector<u64>& pcs();
  /// The frame's code: for a caller, just before its return address.
  CodePlace place(size_t frame);
  /// The frame's CFA, a local-memory address.
  u32 frame_base(size_t frame);
  u32 read(size_t frame, Home home);
  void write(size_t frame, Home home, u32 value);
  /// Copies a variable out of, or into, the registers that hold it.
  void read_slot(size_t frame, const Slot& slot, std::span<u8> out);
  void write_slot(size_t frame, const Slot& slot, ByteSpan data);

 private:
  /// Where a general register of some frame is now.
  struct Storage {
    enum Kind : u8 { kRegister, kLocal, kValue } kind;
    u32 value;
  };
  Storage locate(size_t frame, u32 number);
  /// By our own unwinding, for where the driver's has failed.
  u64 return_address(size_t frame);
  /// Takes out what the driver has made of the callers of a frame that was realigned.
  bool drop_misread_callers();
  /// The stack pointer as the frame was entered: its CFA, unless it was realigned.
  u32 entry_stack(size_t frame);
  u32 entry_stack_from_the_top(size_t frame);
  /// Where the frame's registers are from, which after a fault is past what is shown.
  CodePlace executing(size_t frame);
  const UnwindRow& row(size_t frame);
  void require_innermost(size_t frame) const;
  std::vector<Home> homes(size_t frame, const std::string& name, u32 word);

  const Program& program_;
  LaneId lane_;
  i64 grid_;
  u64 pc_;
  u64 hardware_pc_;
  bool exited_;
  bool faulted_;
  bool in_syscall_;
  bool left_function_;  ///< It ran on, after a fault, into another function.
  std::vector<u64> pcs_;
  std::vector<u32> frame_bases_;
};

}  // namespace cudaext
