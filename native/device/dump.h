#pragma once

#include <map>

#include "device/device.h"
#include "symbols/catalog.h"
#include "util/file.h"

namespace cudaext {

/// A GPU core dump. Its lanes are indexed, but not read until they are wanted.
class Dump final : public Device {
 public:
  static constexpr u64 kMaxWarps = 1 << 20;
  static constexpr u64 kMaxCallDepth = 1 << 12;

  /// Throws FormatError.
  explicit Dump(Descriptor file);

  /// Adds the dump's modules, which it must outlive, and returns a complaint about each that could
  /// not be read.
  std::vector<std::string> add_modules(Catalog& catalog) const;

  std::vector<DeviceInfo> devices() override { return devices_; }
  std::vector<ContextInfo> contexts() override { return contexts_; }
  const std::vector<Warp>& warps() override { return warps_; }
  std::optional<Warp> warp(WarpId id) override;
  Grid grid(u32 device, i64 id) override { return grid_entry(device, id).grid; }
  std::vector<SmFault> faults() override { return faults_; }
  std::vector<u64> return_addresses(LaneId lane) override;
  u32 register_count(WarpId warp, RegisterFile file) override;
  u32 shared_size(WarpId warp) override;
  u32 read_register(LaneId lane, RegisterFile file, u32 number) override;
  void write_register(LaneId lane, RegisterFile file, u32 number, u32 value) override;
  void read(LaneId lane, Space space, u64 address, std::span<u8> out) override;
  void write(LaneId lane, Space space, u64 address, ByteSpan data) override;
  Range constant_bank(const Grid& grid, u32 bank) override;
  Presence presence(LaneId lane, Space space, u64 address) override;
  std::vector<u64> launch_stack(const Grid& grid) override;

 private:
  friend class DumpEditor;
  using Section = Elf64_Shdr;
  /// A row of a table. Sections name the row they belong to by sh_link and sh_info.
  struct Row {
    u32 table = 0;
    u32 index = 0;
  };
  struct GridEntry {
    Grid grid;
    Row row;
    u64 parameters_offset = 0;
  };
  struct WarpEntry {
    size_t index = 0;  ///< In warps_.
    Row block, row;
    std::array<Row, kWarpSize> lanes{};
    std::array<u32, kWarpSize> hidden_frames{};
  };

  /// A section's index, or 0 if there is none.
  u32 child(Row parent, u32 type) const;
  const Section& section(u32 index) const { return elf_.sections()[index].header; }
  Bytes contents(u32 index) const;
  void copy(u32 index, u64 offset, std::span<u8> out, const char* what) const;
  template <typename Entry, typename Visit>
  void each_row(u32 table, size_t least, Visit visit) const;
  std::string text(u64 offset) const;
  bool has_memory_beyond_banks() const;
  void read_device(Row row, u32 device);
  void read_sm(Row row, u32 device, u32 sm);
  void read_lanes(Warp& warp, WarpEntry& entry) const;
  const GridEntry& grid_entry(u32 device, i64 id) const;
  const WarpEntry& warp_entry(WarpId id) const;
  std::map<u32, u64> backtrace(Row lane) const;
  u32 registers(LaneId lane, RegisterFile file) const;
  /// The section that holds a lane's own part of a space, and the address at which that starts.
  std::pair<u32, u64> memory(LaneId lane, Space space) const;
  void read_generic(LaneId lane, u64 address, std::span<u8> out);
  void read_global(u64 address, std::span<u8> out) const;

  WatchedFile file_;
  ElfFile elf_;
  std::map<std::array<u32, 3>, u32> children_;
  std::map<u64, u32> global_;
  u32 strings_ = 0;
  bool has_global_memory_ = false;
  std::vector<DeviceInfo> devices_;
  std::vector<ContextInfo> contexts_;
  std::vector<std::pair<Module::Origin, u32>> images_;
  std::map<std::pair<u32, i64>, GridEntry> grids_;
  std::vector<Warp> warps_;
  std::map<WarpId, WarpEntry> warp_entries_;
  std::vector<SmFault> faults_;
  std::vector<Row> fault_rows_;
};

}  // namespace cudaext
