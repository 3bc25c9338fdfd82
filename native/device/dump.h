#pragma once

#include <map>

#include "device/device.h"
#include "symbols/catalog.h"
#include "util/file.h"

namespace cudaext {

/// A GPU core dump. The file is mapped, and its lanes are indexed but not read.
class Dump final : public Device {
 public:
  static constexpr u64 kMaxWarps = 1 << 20;
  static constexpr u64 kMaxCallDepth = 1 << 12;

  /// The bytes must outlive the dump. Throws FormatError.
  explicit Dump(ByteSpan file);

  /// Adds the dump's modules, and returns a complaint about each that could not be read.
  std::vector<std::string> add_modules(Catalog& catalog) const;

  std::vector<DeviceInfo> devices() override { return devices_; }
  std::vector<ContextInfo> contexts() override { return contexts_; }
  const std::vector<Warp>& warps() override { return warps_; }
  std::optional<Warp> warp(WarpId id) override;
  Grid grid(u32 device, i64 id) override { return grid_entry(device, id).grid; }
  std::vector<SmFault> faults() override { return faults_; }
  std::vector<u64> return_addresses(LaneId lane) override;
  u32 register_count(WarpId warp, RegisterFile file) override;
  u32 read_register(LaneId lane, RegisterFile file, u32 number) override;
  void write_register(LaneId lane, RegisterFile file, u32 number, u32 value) override;
  void read(LaneId lane, Space space, u64 address, std::span<u8> out) override;
  void write(LaneId lane, Space space, u64 address, ByteSpan data) override;
  Range constant_bank(const Grid& grid, u32 bank) override;
  bool has_global_memory() override { return !global_.empty() && !skipped_global_; }
  std::vector<u64> launch_stack(const Grid& grid) override;

 private:
  using Section = ElfFile::Section;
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

  const Section* child(Row parent, u32 type) const;
  template <typename Entry, typename Visit>
  void each_row(const Section* table, size_t least, Visit visit) const;
  std::string text(u64 offset) const;
  void read_device(Row row, u32 device);
  void read_sm(Row row, u32 device, u32 sm);
  void read_lanes(Warp& warp, WarpEntry& entry) const;
  const GridEntry& grid_entry(u32 device, i64 id) const;
  const WarpEntry& warp_entry(WarpId id) const;
  ByteSpan registers(LaneId lane, RegisterFile file) const;
  void read_global(u64 address, std::span<u8> out) const;

  ElfFile elf_;
  std::map<std::array<u32, 3>, const Section*> children_;
  std::map<u64, ByteSpan> global_;
  bool skipped_global_ = false;
  std::vector<DeviceInfo> devices_;
  std::vector<ContextInfo> contexts_;
  std::vector<std::pair<Module::Origin, ByteSpan>> images_;
  std::map<std::pair<u32, i64>, GridEntry> grids_;
  std::vector<Warp> warps_;
  std::map<WarpId, WarpEntry> warp_entries_;
  std::vector<SmFault> faults_;
};

}  // namespace cudaext
