#include "device/dump.h"

#include <cudacoredump.h>
#include <cudadebugger.h>

namespace cudaext {
namespace {

constexpr u8 kCudaAbi = 0x33;
constexpr u64 kWindowSize = 1 << 24;

void copy_from(ByteSpan data, u64 offset, std::span<u8> out, const char* what) {
  if (offset > data.size() || out.size() > data.size() - offset) {
    throw Unavailable(std::string("that ") + what + " is not in the dump");
  }
  std::copy_n(data.begin() + static_cast<i64>(offset), out.size(), out.begin());
}

[[noreturn]] void refuse_write() { throw Unavailable("a core dump cannot be changed"); }

}  // namespace

const Dump::Section* Dump::child(Row parent, u32 type) const {
  const auto found = children_.find({parent.table, parent.index, type});
  return found == children_.end() ? nullptr : found->second;
}

// Entries grow with the driver. Fields that an older one did not write read as zero.
template <typename Entry, typename Visit>
void Dump::each_row(const Section* table, size_t least, Visit visit) const {
  if (table == nullptr || table->data.empty()) return;
  const u64 stride = table->header.sh_entsize;
  if (stride < least) throw FormatError("its table " + std::string(table->name) + " is damaged");
  for (u32 index = 0; index < table->data.size() / stride; ++index) {
    Entry entry{};
    std::memcpy(&entry, &table->data[index * stride], std::min<u64>(stride, sizeof entry));
    visit(entry, Row{static_cast<u32>(table - elf_.sections().data()), index});
  }
}

std::string Dump::text(u64 offset) const {
  const Section* strings = elf_.find(".strtab");
  Reader reader(strings != nullptr ? strings->data : ByteSpan{}, "its string table");
  reader.seek(offset);
  return std::string(reader.text());
}

Dump::Dump(ByteSpan file) : elf_(file) {
  const Elf64_Ehdr& header = elf_.header();
  if (header.e_type == ET_CORE && header.e_machine != EM_CUDA) {
    throw FormatError("it is a host core file; open that with \"core-file\"");
  }
  if (header.e_type != ET_CORE || header.e_ident[EI_OSABI] != kCudaAbi) {
    throw FormatError("it is an ELF file, but not a GPU core dump");
  }
  const Section* device_table = nullptr;
  for (const Section& section : elf_.sections()) {
    const u32 type = section.header.sh_type;
    if (type == CUDBG_SHT_GLOBAL_MEM || type == CUDBG_SHT_MANAGED_MEM) {
      global_[section.header.sh_addr] = section.data;
    } else if (type == CUDBG_SHT_META_DATA) {
      // Such a dump still has the constant banks, as global memory.
      const u32 flags = Reader(section.data, "its metadata").get<CudbgMetaDataEntry>().flags;
      skipped_global_ = (flags & CUDBG_COREDUMP_SKIP_GLOBAL_MEMORY) != 0;
    } else if (type == CUDBG_SHT_DEV_TABLE) {
      device_table = &section;
    } else {
      children_[{section.header.sh_link, section.header.sh_info, type}] = &section;
    }
  }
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
              const Section* image = child(module_row, CUDBG_SHT_RELF_IMG);
              if (image == nullptr || image->data.empty()) return;
              images_.push_back({{device, context.contextId, module.moduleHandle}, image->data});
            });
      });
  each_row<CudbgGridTableEntry>(child(row, CUDBG_SHT_GRID_TABLE), 104, [&](const auto& e, Row at) {
    const CudbgContextTableEntry& context = contexts[e.contextId];
    const Grid grid{device,
                    static_cast<i64>(e.gridId64),
                    e.functionEntry,
                    {e.gridDimX, e.gridDimY, e.gridDimZ},
                    {e.blockDimX, e.blockDimY, e.blockDimZ},
                    Dim3{e.clusterDimX, e.clusterDimY, e.clusterDimZ}.volume() > 1,
                    e.attrHostTid,
                    context.sharedWindowBase,
                    context.localWindowBase};
    grids_[{device, grid.id}] = {grid, at, e.paramsOffset};
  });
  each_row<CudbgSmTableEntry>(child(row, CUDBG_SHT_SM_TABLE), 8, [&](const auto& sm, Row at) {
    if (sm.exception != 0) {
      faults_.push_back({device, sm.smId, sm.exception, {}});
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
      });
}

std::vector<std::string> Dump::add_modules(Catalog& catalog) const {
  std::vector<std::string> complaints;
  for (const auto& [origin, image] : images_) {
    try {
      catalog.add(origin, [bytes = image] { return Bytes(bytes.begin(), bytes.end()); })
          .drop_image();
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

std::vector<u64> Dump::return_addresses(LaneId lane) {
  const WarpEntry& entry = warp_entry(lane.warp);
  std::map<u32, u64> by_level;
  each_row<CudbgBacktraceTableEntry>(child(entry.lanes.at(lane.lane), CUDBG_SHT_BT), 24,
                                     [&](const auto& frame, Row) {
                                       if (frame.level < kMaxCallDepth)
                                         by_level[frame.level] = frame.virtualReturnAddress;
                                     });
  std::vector<u64> result;
  for (const auto& [level, address] : by_level) {
    if (level >= entry.hidden_frames[lane.lane]) result.push_back(address);
  }
  return result;
}

ByteSpan Dump::registers(LaneId lane, RegisterFile file) const {
  static constexpr std::array<u32, 4> kTypes = {CUDBG_SHT_DEV_REGS, CUDBG_SHT_DEV_PRED,
                                                CUDBG_SHT_DEV_UREGS, CUDBG_SHT_DEV_UPRED};
  const WarpEntry& entry = warp_entry(lane.warp);
  const Row owner = file >= RegisterFile::kUniform ? entry.row : entry.lanes.at(lane.lane);
  const Section* section = child(owner, kTypes[static_cast<size_t>(file)]);
  return section != nullptr ? section->data : ByteSpan{};
}

u32 Dump::register_count(WarpId warp, RegisterFile file) {
  const u32 lane = warps_[warp_entry(warp).index].leader();
  return std::min<u64>(255, registers({warp, lane}, file).size() / sizeof(u32));
}

u32 Dump::read_register(LaneId lane, RegisterFile file, u32 number) {
  u32 value = 0;
  copy_from(registers(lane, file), number * sizeof value, bytes_of(value), "register");
  return value;
}

void Dump::read_global(u64 address, std::span<u8> out) const {
  while (!out.empty()) {
    auto found = global_.upper_bound(address);
    if (found == global_.begin() || (--found, address - found->first >= found->second.size())) {
      throw Unavailable("address " + hex(address) + " is not in the dump");
    }
    const u64 size = std::min<u64>(out.size(), found->second.size() - (address - found->first));
    copy_from(found->second, address - found->first, out.first(size), "address");
    out = out.subspan(size);
    address += size;
  }
}

void Dump::read(LaneId lane, Space space, u64 address, std::span<u8> out) {
  if (space == Space::kGlobal) return read_global(address, out);
  if (space == Space::kCode) throw Unavailable("a dump has code only in its modules");
  const WarpEntry& entry = warp_entry(lane.warp);
  const GridEntry& launch = grid_entry(lane.warp.device, warps_[entry.index].grid);
  const Section* section = nullptr;
  if (space == Space::kGeneric) {
    const u64 shared = address - launch.grid.shared_window;
    const u64 local = address - launch.grid.local_window;
    // In a cluster the window holds every block's shared memory, by a rank that we do not know.
    if (shared < kWindowSize && !launch.grid.clustered)
      return read(lane, Space::kShared, shared, out);
    if (local < kWindowSize) return read(lane, Space::kLocal, local, out);
    return read_global(address, out);
  }
  if (space == Space::kShared) section = child(entry.block, CUDBG_SHT_SHARED_MEM);
  if (space == Space::kLocal) section = child(entry.lanes.at(lane.lane), CUDBG_SHT_LOCAL_MEM);
  if (space == Space::kParameter) section = child(launch.row, CUDBG_SHT_PARAM_MEM);
  if (section == nullptr) throw Unavailable("the dump was written without that memory");
  const u64 start = space == Space::kParameter ? launch.parameters_offset : section->header.sh_addr;
  copy_from(section->data, address - start, out, "address");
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
