#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "arch/generations.h"

namespace cudaext {

constexpr u32 kWarpSize = 32;

struct Dim3 {
  u32 x = 0, y = 0, z = 0;
  u64 volume() const { return u64{x} * y * z; }
  /// The position of `at` in a grid or block of this shape, x fastest.
  u64 flatten(Dim3 at) const { return at.x + u64{x} * (at.y + u64{y} * at.z); }
  Dim3 unflatten(u64 index) const;
  bool operator==(const Dim3&) const = default;
};
/// "(1,2,3)".
std::string to_string(Dim3 value);

/// A warp slot in the hardware. It is used again once its block retires.
struct WarpId {
  u32 device = 0, sm = 0, slot = 0;
  auto operator<=>(const WarpId&) const = default;
};

struct LaneId {
  WarpId warp;
  u32 lane = 0;
  auto operator<=>(const LaneId&) const = default;
};

struct Warp {
  WarpId id;
  i64 grid = 0;
  Dim3 block;
  u32 first_thread = 0;  ///< Lane 0's flattened threadIdx.
  u32 valid = 0;         ///< Lanes that have not exited.
  u32 active = 0;        ///< Lanes that run next; the other valid ones have diverged.
  u32 in_syscall = 0;    ///< Lanes inside the driver's code, whose registers are not the program's.
  bool broken = false;   ///< Stopped by a breakpoint or a trap instruction.
  u32 exception = 0;     ///< A CUDBGException_t.
  std::optional<u64> error_pc;
  std::array<u64, kWarpSize> pc{};

  /// The first active lane, or else the first valid one.
  u32 leader() const { return std::countr_zero(active != 0 ? active : valid) % kWarpSize; }
  u64 leader_pc() const { return pc[leader()]; }
  bool has(u32 lane) const { return lane < kWarpSize && (valid >> lane & 1) != 0; }
  bool runs(u32 lane) const { return has(lane) && (active >> lane & 1) != 0; }
  bool same_block(const Warp& other) const {
    return id.device == other.id.device && grid == other.grid && block == other.block;
  }
};

/// The indices of the set bits of `mask`, lowest first.
std::vector<u32> bits_of(u64 mask);

enum class Space : u8 { kGlobal, kGeneric, kShared, kLocal, kParameter, kCode };

/// What a generic address stands for.
struct Resolved {
  Space space = Space::kGeneric;  ///< Still kGeneric if that is not known.
  u64 offset = 0;
  u32 rank = 0;  ///< For kShared: whose it is, among the blocks of the cluster.
};

struct Grid {
  /// Of the local window, and of each block's part of the shared one.
  static constexpr u64 kWindowSize = 1 << 24;
  static constexpr u64 kLargestCluster = 16;

  u32 device = 0;
  i64 id = 0;
  u64 entry = 0;
  Dim3 size;
  Dim3 block_size;
  Dim3 cluster;  ///< In blocks; zeros if the launch has no clusters.
  u32 host_thread = 0;
  /// Where the program's generic pointers find these spaces; 0 if that is not known.
  u64 shared_window = 0;
  u64 local_window = 0;
  std::optional<i64> parent;  ///< The grid that launched it, if the host did not.

  bool clustered() const { return cluster.volume() > 1; }
  /// In a launch without clusters, each block is one.
  Dim3 cluster_size() const { return clustered() ? cluster : Dim3{1, 1, 1}; }
  Dim3 cluster_of(Dim3 block) const;
  u32 rank_of(Dim3 block) const;
  /// The block of that rank in the cluster that `block` is in.
  Dim3 peer(Dim3 block, u32 rank) const;
  Resolved resolve(u64 generic_address) const;
};

/// An exception as its SM holds it, which it does even after the warp has exited.
struct SmFault {
  u32 device = 0;
  u32 sm = 0;
  u32 exception = 0;
  std::optional<u64> pc;
};

struct DeviceInfo {
  u32 index = 0;
  std::string name;
  std::string architecture;
  u32 sms = 0;
  u32 warps_per_sm = 0;
};

struct ContextInfo {
  u32 device = 0;
  u64 id = 0;
  u32 host_thread = 0;
};

/// Whether the GPU has memory at an address.
enum class Presence : u8 { kPresent, kAbsent, kUnknown };
/// The GPU maps global memory in pages of this size, so it faults on all of one or on none.
constexpr u64 kGpuPageSize = 2 << 20;
/// A local-memory address that every thread has.
constexpr u64 kTopOfStack = 0xff'fdbc;

using arch::RegisterFile;

/// The GPUs of one program, stopped: a live driver or a core dump.
/// What is not there throws Unavailable. A read or write that goes wrong throws AccessFailed.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::vector<DeviceInfo> devices() = 0;
  virtual std::vector<ContextInfo> contexts() = 0;
  /// The resident warps in launch order. Valid until the device next moves.
  virtual const std::vector<Warp>& warps() = 0;
  virtual std::optional<Warp> warp(WarpId id) = 0;
  virtual Grid grid(u32 device, i64 id) = 0;
  virtual std::vector<SmFault> faults() = 0;

  /// Innermost first, without the driver's own frames.
  virtual std::vector<u64> return_addresses(LaneId lane) = 0;
  virtual u32 register_count(WarpId warp, RegisterFile file) = 0;
  /// The bytes of shared memory that its block has, with those that the driver keeps.
  virtual u32 shared_size(WarpId warp) = 0;
  virtual u32 read_register(LaneId lane, RegisterFile file, u32 number) = 0;
  virtual void write_register(LaneId lane, RegisterFile file, u32 number, u32 value) = 0;
  /// kGlobal needs no lane and kCode only its device.
  virtual void read(LaneId lane, Space space, u64 address, std::span<u8> out) = 0;
  virtual void write(LaneId lane, Space space, u64 address, ByteSpan data) = 0;
  /// The global addresses of one of a grid's constant banks.
  virtual Range constant_bank(const Grid& grid, u32 bank) = 0;
  /// For kGlobal, kShared, kLocal and kGeneric. It is kAbsent only where the GPU is sure to fault.
  virtual Presence presence(LaneId lane, Space space, u64 address) = 0;
  /// The host's program counters at the grid's launch, innermost first.
  virtual std::vector<u64> launch_stack(const Grid& grid) = 0;

  /// That register and the next.
  u64 read_pair(LaneId lane, RegisterFile file, u32 number) {
    const u64 high = read_register(lane, file, number + 1);
    return high << 32 | read_register(lane, file, number);
  }
  template <typename T>
  T read_value(LaneId lane, Space space, u64 address) {
    T value{};
    read(lane, space, address, bytes_of(value));
    return value;
  }
};

void sort_in_launch_order(std::vector<Warp>& warps);

}  // namespace cudaext
