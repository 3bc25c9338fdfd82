#include "device/dump.h"

#include <cudacoredump.h>
#include <cudadebugger.h>

#include <set>

namespace cudaext {
namespace {

constexpr u8 kCudaAbi = 0x33;
constexpr u64 kLargestTable = 1 << 30;

[[noreturn]] void refuse_write() { throw Unavailable("a core dump cannot be changed"); }

}  // namespace

u32 Dump::child(Row parent, u32 type) const {
  const auto found = children_.find({parent.table, parent.index, type});
  return found == children_.end() ? 0 : found->second;
}

Bytes Dump::contents(u32 index) const {
  if (index == 0) return {};
  if (section(index).sh_size > kLargestTable) throw FormatError("a table is damaged");
  Bytes data(section(index).sh_size);
  file_.read(section(index).sh_offset, data);
  return data;
}

void Dump::copy(u32 index, u64 offset, std::span<u8> out, const char* what) const {
  const u64 size = section(index).sh_size;
  if (offset > size || out.size() > size - offset) {
    throw Unavailable(std::string("that ") + what + " is not in the dump");
  }
  file_.read(section(index).sh_offset + offset, out);
}

// Entries grow with the driver. Fields that an older one did not write read as zero.
template <typename Entry, typename Visit>
void Dump::each_row(u32 table, size_t least, Visit visit) const {
  const Bytes data = contents(table);
  if (data.empty()) return;
  const u64 stride = section(table).sh_entsize;
  if (stride < least) throw FormatError("its table " + std::to_string(table) + " is damaged");
  for (u32 index = 0; index < data.size() / stride; ++index) {
    Entry entry{};
    std::memcpy(&entry, &data[index * stride], std::min<u64>(stride, sizeof entry));
    visit(entry, Row{table, index});
  }
}

std::string Dump::text(u64 offset) const {
  const Bytes strings = contents(strings_);
  Reader reader(strings, "its string table");
  reader.seek(offset);
  return std::string(reader.text());
}

// With global memory left out, the constant banks are still there, as global memory.
bool Dump::has_memory_beyond_banks() const {
  std::set<u64> banks;
  for (const auto& [key, table] : children_) {
    if (key[2] != CUDBG_SHT_CB_TABLE) continue;
    each_row<CudbgConstBankTableEntry>(table, 16,
                                       [&](const auto& e, Row) { banks.insert(e.addr); });
  }
  return std::ranges::any_of(global_, [&](const auto& part) {
    return section(part.second).sh_type == CUDBG_SHT_GLOBAL_MEM && !banks.contains(part.first);
  });
}

Dump::Dump(Descriptor file) : file_(std::move(file)), elf_(file_) {
  const Elf64_Ehdr& header = elf_.header();
  if (header.e_type == ET_CORE && header.e_machine != EM_CUDA) {
    throw FormatError("it is a host core file; open that with \"core-file\"");
  }
  if (header.e_type != ET_CORE || header.e_ident[EI_OSABI] != kCudaAbi) {
    throw FormatError("it is an ELF file, but not a GPU core dump");
  }
  u32 device_table = 0;
  bool skipped_global = false;  // Drivers before 565 do not say.
  for (u32 index = 1; index < elf_.sections().size(); ++index) {
    const u32 type = section(index).sh_type;
    if (type == CUDBG_SHT_GLOBAL_MEM || type == CUDBG_SHT_MANAGED_MEM) {
      global_[section(index).sh_addr] = index;
    } else if (type == CUDBG_SHT_META_DATA) {
      const u32 flags = Reader(contents(index), "its metadata").get<CudbgMetaDataEntry>().flags;
      skipped_global = (flags & CUDBG_COREDUMP_SKIP_GLOBAL_MEMORY) != 0;
    } else if (type == CUDBG_SHT_DEV_TABLE) {
      device_table = index;
    } else if (type == SHT_STRTAB) {
      if (index != elf_.names_section() || strings_ == 0) strings_ = index;
    } else {
      children_[{section(index).sh_link, section(index).sh_info, type}] = index;
    }
  }
  has_global_memory_ = !skipped_global && has_memory_beyond_banks();
  each_row<CudbgDeviceTableEntry>(device_table, 72, [&](const auto& entry, Row row) {
    if (devices_.size() == 1024) throw FormatError("it lists too many devices");
    devices_.push_back(
        {entry.devId, text(entry.devName), text(entry.smType), entry.numSMs, entry.numWarpsPerSM});
    read_device(row, entry.devId);
  });
  if (devices_.empty()) throw FormatError("it lists no device");
  sort_in_launch_order(warps_);
  for (size_t index = 0; index < warps_.size(); ++index) {
    warp_entries_[warps_[index].id].index = index;
  }
}

void Dump::read_device(Row row, u32 device) {
  std::map<u64, CudbgContextTableEntry> contexts;
  each_row<CudbgContextTableEntry>(
      child(row, CUDBG_SHT_CTX_TABLE), 40, [&](const auto& context, Row context_row) {
        contexts[context.contextId] = context;
        contexts_.push_back({device, context.contextId, context.tid});
        each_row<CudbgModuleTableEntry>(
            child(context_row, CUDBG_SHT_MOD_TABLE), 8, [&](const auto& module, Row module_row) {
              const u32 image = child(module_row, CUDBG_SHT_RELF_IMG);
              if (section(image).sh_size == 0) return;
              images_.push_back({{device, context.contextId, module.moduleHandle}, image});
            });
      });
  each_row<CudbgGridTableEntry>(child(row, CUDBG_SHT_GRID_TABLE), 104, [&](const auto& e, Row at) {
    const CudbgContextTableEntry& context = contexts[e.contextId];
    Grid grid{device,
              static_cast<i64>(e.gridId64),
              e.functionEntry,
              {e.gridDimX, e.gridDimY, e.gridDimZ},
              {e.blockDimX, e.blockDimY, e.blockDimZ},
              {e.clusterDimX, e.clusterDimY, e.clusterDimZ},
              e.attrHostTid,
              context.sharedWindowBase,
              context.localWindowBase};
    if (e.origin == CUDBG_KNL_ORIGIN_GPU) grid.parent = static_cast<i64>(e.parentGridId64);
    grids_[{device, grid.id}] = {grid, at, e.paramsOffset};
  });
  each_row<CudbgSmTableEntry>(child(row, CUDBG_SHT_SM_TABLE), 8, [&](const auto& sm, Row at) {
    if (sm.exception != 0) {
      faults_.push_back({device, sm.smId, sm.exception, {}});
      fault_rows_.push_back(at);
      if (sm.errorPCValid != 0) faults_.back().pc = sm.errorPC;
    }
    read_sm(at, device, sm.smId);
  });
}

void Dump::read_sm(Row row, u32 device, u32 sm) {
  each_row<CudbgCTATableEntry>(child(row, CUDBG_SHT_CTA_TABLE), 24, [&](const auto& block, Row in) {
    const auto grid = static_cast<i64>(block.gridId64);
    if (!grids_.contains({device, grid})) throw FormatError("a block names a grid that it lacks");
    each_row<CudbgWarpTableEntry>(child(in, CUDBG_SHT_WP_TABLE), 32, [&](const auto& e, Row at) {
      if (warps_.size() == kMaxWarps) {
        throw FormatError("it has more than the limit of " + std::to_string(kMaxWarps) + " warps");
      }
      Warp warp;
      warp.id = {device, sm, e.warpId};
      warp.grid = grid;
      warp.block = {block.blockIdxX, block.blockIdxY, block.blockIdxZ};
      warp.broken = e.isWarpBroken != 0;
      warp.in_syscall = e.inSyscallLanesMask;
      if (e.errorPCValid != 0) warp.error_pc = e.errorPC;
      WarpEntry entry{0, in, at};
      read_lanes(warp, entry);
      warp.valid &= e.validLanesMask;
      warp.active = warp.valid & e.activeLanesMask;
      if (warp.valid != 0 && warp_entries_.emplace(warp.id, entry).second) warps_.push_back(warp);
    });
  });
}

void Dump::read_lanes(Warp& warp, WarpEntry& entry) const {
  const Dim3 shape = grid_entry(warp.id.device, warp.grid).grid.block_size;
  const bool marks_syscalls =
      section(entry.row.table).sh_entsize > offsetof(CudbgWarpTableEntry, inSyscallLanesMask);
  each_row<CudbgThreadTableEntry>(
      child(entry.row, CUDBG_SHT_LN_TABLE), 48, [&](const auto& lane, Row at) {
        if (lane.ln >= kWarpSize || at.index >= kWarpSize) throw FormatError("a warp is damaged");
        entry.lanes[lane.ln] = at;
        entry.hidden_frames[lane.ln] = lane.syscallCallDepth;
        warp.valid |= 1U << lane.ln;
        warp.pc[lane.ln] = lane.virtualPC;
        warp.first_thread =
            shape.flatten({lane.threadIdxX, lane.threadIdxY, lane.threadIdxZ}) - lane.ln;
        if (lane.exception != 0) warp.exception = lane.exception;
        // Before 575, nothing else marks a lane that is in the driver's code, and its PC is there.
        if (lane.exception == CUDBG_EXCEPTION_WARP_ASSERT && !marks_syscalls)
          warp.in_syscall |= 1U << lane.ln;
        if (lane.syscallCallDepth == 0) return;
        const std::map<u32, u64> callers = backtrace(at);
        if (const auto own = callers.find(lane.syscallCallDepth - 1); own != callers.end()) {
          warp.pc[lane.ln] = own->second;
          warp.in_syscall |= 1U << lane.ln;
        }
      });
}

std::vector<std::string> Dump::add_modules(Catalog& catalog) const {
  std::vector<std::string> complaints;
  for (const auto& [origin, image] : images_) {
    try {
      catalog.add(origin, [this, index = image] { return contents(index); }).drop_image();
    } catch (const FormatError& error) {
      complaints.push_back("The dump's module " + hex(origin.handle) +
                           " is left out: " + error.what() + ". Its frames will have no names.");
    }
  }
  return complaints;
}

const Dump::GridEntry& Dump::grid_entry(u32 device, i64 id) const {
  const auto found = grids_.find({device, id});
  if (found == grids_.end()) throw Unavailable("that grid is not in the dump");
  return found->second;
}

const Dump::WarpEntry& Dump::warp_entry(WarpId id) const {
  const auto found = warp_entries_.find(id);
  if (found == warp_entries_.end()) throw Unavailable("that warp is not in the dump");
  return found->second;
}

std::optional<Warp> Dump::warp(WarpId id) {
  if (!warp_entries_.contains(id)) return {};
  return warps_[warp_entry(id).index];
}

std::map<u32, u64> Dump::backtrace(Row lane) const {
  std::map<u32, u64> by_level;
  each_row<CudbgBacktraceTableEntry>(child(lane, CUDBG_SHT_BT), 24, [&](const auto& frame, Row) {
    if (frame.level < kMaxCallDepth) by_level[frame.level] = frame.virtualReturnAddress;
  });
  return by_level;
}

std::vector<u64> Dump::return_addresses(LaneId lane) {
  const WarpEntry& entry = warp_entry(lane.warp);
  std::vector<u64> result;
  for (const auto& [level, address] : backtrace(entry.lanes.at(lane.lane))) {
    if (level >= entry.hidden_frames[lane.lane]) result.push_back(address);
  }
  return result;
}

u32 Dump::registers(LaneId lane, RegisterFile file) const {
  static constexpr std::array<u32, 4> kTypes = {CUDBG_SHT_DEV_REGS, CUDBG_SHT_DEV_PRED,
                                                CUDBG_SHT_DEV_UREGS, CUDBG_SHT_DEV_UPRED};
  const WarpEntry& entry = warp_entry(lane.warp);
  const Row owner = file >= RegisterFile::kUniform ? entry.row : entry.lanes.at(lane.lane);
  return child(owner, kTypes[static_cast<size_t>(file)]);
}

u32 Dump::register_count(WarpId warp, RegisterFile file) {
  const u32 lane = warps_[warp_entry(warp).index].leader();
  return std::min<u64>(255, section(registers({warp, lane}, file)).sh_size / sizeof(u32));
}

u32 Dump::shared_size(WarpId warp) {
  const u32 index = child(warp_entry(warp).block, CUDBG_SHT_SHARED_MEM);
  if (index == 0) throw Unavailable("the dump was written without shared memory");
  return section(index).sh_size;
}

u32 Dump::read_register(LaneId lane, RegisterFile file, u32 number) {
  u32 value = 0;
  copy(registers(lane, file), number * sizeof value, bytes_of(value), "register");
  return value;
}

void Dump::read_global(u64 address, std::span<u8> out) const {
  while (!out.empty()) {
    auto found = global_.upper_bound(address);
    if (found == global_.begin() ||
        (--found, address - found->first >= section(found->second).sh_size)) {
      throw Unavailable("address " + hex(address) + " is not in the dump");
    }
    const u64 offset = address - found->first;
    const u64 size = std::min<u64>(out.size(), section(found->second).sh_size - offset);
    copy(found->second, offset, out.first(size), "address");
    out = out.subspan(size);
    address += size;
  }
}

std::pair<u32, u64> Dump::memory(LaneId lane, Space space) const {
  const WarpEntry& entry = warp_entry(lane.warp);
  if (space == Space::kParameter) {
    const GridEntry& launch = grid_entry(lane.warp.device, warps_[entry.index].grid);
    return {child(launch.row, CUDBG_SHT_PARAM_MEM), launch.parameters_offset};
  }
  const u32 index = space == Space::kShared ? child(entry.block, CUDBG_SHT_SHARED_MEM)
                                            : child(entry.lanes.at(lane.lane), CUDBG_SHT_LOCAL_MEM);
  return {index, section(index).sh_addr};
}

void Dump::read_generic(LaneId lane, u64 address, std::span<u8> out) {
  const Warp& own = warps_[warp_entry(lane.warp).index];
  const Grid launch = grid(lane.warp.device, own.grid);
  const Resolved at = launch.resolve(address);
  if (at.space == Space::kGeneric) return read_global(address, out);
  if (at.space == Space::kShared && at.rank != launch.rank_of(own.block)) {
    Warp wanted = own;
    wanted.block = launch.peer(own.block, at.rank);
    const auto peer =
        std::ranges::find_if(warps_, [&](const Warp& other) { return other.same_block(wanted); });
    if (peer == warps_.end() || at.rank >= launch.cluster.volume())
      throw Unavailable("the block that owns " + hex(address) + " is not in the dump");
    lane = {peer->id, peer->leader()};
  }
  read(lane, at.space, at.offset, out);
}

void Dump::read(LaneId lane, Space space, u64 address, std::span<u8> out) {
  if (space == Space::kGlobal) return read_global(address, out);
  if (space == Space::kGeneric) return read_generic(lane, address, out);
  if (space == Space::kCode) throw Unavailable("a dump has code only in its modules");
  const auto [index, start] = memory(lane, space);
  if (index == 0) throw Unavailable("the dump was written without that memory");
  copy(index, address - start, out, "address");
}

Presence Dump::presence(LaneId lane, Space space, u64 address) {
  if (if_known([&] { return read_value<u8>(lane, space, address); })) return Presence::kPresent;
  if (space == Space::kShared || space == Space::kLocal) {
    const auto [index, start] = memory(lane, space);
    const bool outside = index != 0 && address - start >= section(index).sh_size;
    return outside ? Presence::kAbsent : Presence::kUnknown;
  }
  if (space != Space::kGlobal || !has_global_memory_) return Presence::kUnknown;
  // A dump holds allocations, and the rest of their pages is mapped too.
  const u64 page = address / kGpuPageSize * kGpuPageSize;
  auto last = global_.upper_bound(page + kGpuPageSize - 1);
  if (last == global_.begin()) return Presence::kAbsent;
  --last;
  return last->first + section(last->second).sh_size >= page ? Presence::kUnknown
                                                             : Presence::kAbsent;
}

Range Dump::constant_bank(const Grid& grid, u32 bank) {
  Range result;
  each_row<CudbgConstBankTableEntry>(
      child(grid_entry(grid.device, grid.id).row, CUDBG_SHT_CB_TABLE), 16, [&](const auto& e, Row) {
        if (e.bankId == bank) result = {e.addr, e.addr + e.size};
      });
  if (result.empty()) throw Unavailable("that constant bank is not in the dump");
  return result;
}

void Dump::write_register(LaneId, RegisterFile, u32, u32) { refuse_write(); }
void Dump::write(LaneId, Space, u64, ByteSpan) { refuse_write(); }

std::vector<u64> Dump::launch_stack(const Grid&) {
  throw Unavailable("A GPU core dump does not record where a kernel was launched.");
}

}  // namespace cudaext
