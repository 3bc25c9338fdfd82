#include "support/made_inputs.h"

#include <cudacoredump.h>

#include "util/elf_file.h"

namespace cudaext::test {
namespace {

Bytes words(u32 first) { return Writer().put(first).put(first + 1).bytes; }

class DumpWriter {
 public:
  explicit DumpWriter(SmallDump::Entries entries) : entries_(entries) {}

  /// Adds a section that belongs to a row of the table `parent`, and returns its index.
  u32 add(u32 type, u32 parent, u32 row, ByteSpan data, u64 address = 0) {
    headers_.push_back({0, type, 0, address, file_.size(), data.size(), parent, row, 0, 0});
    file_.append(data);
    return headers_.size() - 1;
  }

  /// `oldest` is the size of an entry in the first drivers that wrote this table.
  template <typename Entry>
  u32 table(u32 type, u32 parent, u32 row, u64 oldest, const std::vector<Entry>& rows) {
    const u64 stride = std::array<u64, 4>{sizeof(Entry), oldest, sizeof(Entry) + 24, 4}[entries_];
    Writer data;
    for (const Entry& entry : rows) {
      const u64 end = data.size() + stride;
      data.put(entry).bytes.resize(end, 0xee);
    }
    const u32 index = add(type, parent, row, data.bytes);
    headers_[index].sh_entsize = stride;
    return index;
  }

  Bytes finish(ByteSpan strings) {
    const u32 names = add(SHT_STRTAB, 0, 0, strings);
    headers_[names].sh_name = 1;
    file_.align(8);
    Elf64_Ehdr header{{ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT, 0x33, 7},
                      ET_CORE,
                      EM_CUDA,
                      EV_CURRENT};
    header.e_shoff = file_.size();
    header.e_ehsize = sizeof header;
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = headers_.size();
    header.e_shstrndx = names;
    file_.patch(0, header);
    for (const Elf64_Shdr& section : headers_) file_.put(section);
    return file_.bytes;
  }

 private:
  SmallDump::Entries entries_;
  Writer file_{Bytes(sizeof(Elf64_Ehdr))};
  std::vector<Elf64_Shdr> headers_{Elf64_Shdr{}};
};

void add_bulk_warp(Writer& out, const Warp& warp, const CUDBGDeviceInfoSizes& sizes) {
  u32 flags = 0;
  if (warp.exception != 0) flags |= 1U << CUDBG_WARP_ATTRIBUTE_EXCEPTION;
  if (warp.error_pc) flags |= 1U << CUDBG_WARP_ATTRIBUTE_ERRORPC;
  const u64 start = out.size();
  out.put(CUDBGWarpInfo{static_cast<u64>(warp.grid),
                        {warp.block.x, warp.block.y, warp.block.z},
                        {warp.first_thread, 0, 0},
                        warp.valid,
                        warp.active,
                        flags});
  out.bytes.resize(start + sizes.warpInfoSize);
  if (warp.exception != 0) out.put(warp.exception);
  if (warp.error_pc) out.put(*warp.error_pc);
  for (const u32 lane : bits_of(warp.valid)) {
    out.put(warp.pc[lane]).append(Bytes(sizes.laneInfoSize - sizeof(u64)));
  }
}

}  // namespace

Bytes SmallDump::build() const {
  DumpWriter out(entries);
  Writer strings;
  strings.text("").text(".strtab");
  const u64 name = strings.size();
  const u64 architecture = strings.text("Small GPU").size();
  strings.text("sm_90");

  const CudbgDeviceTableEntry gpu{
      .devName = name, .smType = architecture, .numSMs = 4, .numWarpsPerSM = 64};
  const u32 device = out.table(CUDBG_SHT_DEV_TABLE, 0, 0, 72, std::vector(devices, gpu));
  const u32 context = out.table<CudbgContextTableEntry>(
      CUDBG_SHT_CTX_TABLE, device, 0, 40, {{0xc0, kSharedWindow, kLocalWindow, 0, 0, 1234}});
  const u32 modules = out.table<CudbgModuleTableEntry>(CUDBG_SHT_MOD_TABLE, context, 0, 8, {{0xa}});
  out.add(CUDBG_SHT_RELF_IMG, modules, 0, module);

  CudbgGridTableEntry launch{.gridId64 = 7, .contextId = 0xc0, .paramsOffset = kParameters};
  launch.gridDimX = 3;
  launch.blockDimX = 64;
  launch.gridDimY = launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1;
  const u32 grid = out.table(CUDBG_SHT_GRID_TABLE, device, 0, 104, std::vector{launch});
  out.table<CudbgConstBankTableEntry>(CUDBG_SHT_CB_TABLE, grid, 0, 16, {{kGlobal, 16, 3}});

  const u32 fault = CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS;
  const u32 sm =
      out.table<CudbgSmTableEntry>(CUDBG_SHT_SM_TABLE, device, 0, 8, {{3, 0, fault, 1, kPc - 16}});
  const u32 block =
      out.table<CudbgCTATableEntry>(CUDBG_SHT_CTA_TABLE, sm, 0, 24, {{block_grid, 2}});
  const u32 warp = out.table<CudbgWarpTableEntry>(CUDBG_SHT_WP_TABLE, block, 0, 32,
                                                  {{kPc - 16, 5, 0b11, 0b10, 0, 1}});
  const u32 lanes = out.table<CudbgThreadTableEntry>(
      CUDBG_SHT_LN_TABLE, warp, 0, 48,
      {{kPc + 64, 0, 0, 32, 0, 0, 0}, {kPc, 0, 1, 33, 0, 0, fault, call_depth, driver_frames}});
  std::vector<CudbgBacktraceTableEntry> frames;
  for (u32 level = call_depth; level-- > 0;) frames.push_back({0, kPc + 16 * (level + 1), level});
  out.table(CUDBG_SHT_BT, lanes, 1, 24, frames);
  out.add(CUDBG_SHT_DEV_REGS, lanes, 1, words(100));
  out.add(CUDBG_SHT_DEV_PRED, lanes, 1, words(0));
  out.add(CUDBG_SHT_DEV_UREGS, warp, 0, words(200));
  out.add(CUDBG_SHT_PARAM_MEM, grid, 0, words(30));
  if (with_memory) {
    out.add(CUDBG_SHT_GLOBAL_MEM, 0, 0, words(1), kGlobal);
    out.add(CUDBG_SHT_MANAGED_MEM, 0, 0, words(3), kGlobal + 8);
    out.add(CUDBG_SHT_SHARED_MEM, block, 0, words(10));
    out.add(CUDBG_SHT_LOCAL_MEM, lanes, 1, words(20), kStack);
  }
  return out.finish(strings.bytes);
}

CUDBGDeviceInfoSizes bulk_sizes() {
  return {0,
          sizeof(CUDBGDeviceInfo),
          {8, 8, 8},
          sizeof(CUDBGSMInfo),
          {8},
          sizeof(CUDBGWarpInfo),
          {4, 0, 4, 8, 12, 12, 12, 4},
          sizeof(CUDBGLaneInfo),
          {}};
}

Bytes bulk_reply(const std::vector<Warp>& warps, const CUDBGDeviceInfoSizes& sizes) {
  u64 sms = 0;
  for (const Warp& warp : warps) sms |= u64{1} << warp.id.sm;
  Writer out;
  out.put(CUDBGDeviceInfo{CUDBG_RESPONSE_TYPE_FULL, 1U << CUDBG_DEVICE_ATTRIBUTE_SM_ACTIVE_MASK});
  out.put(sms);
  for (const u32 sm : bits_of(sms)) {
    CUDBGSMInfo masks{};
    Writer records;
    for (const Warp& warp : warps) {
      if (warp.id.sm != sm) continue;
      masks.warpValidMask |= u64{1} << warp.id.slot;
      masks.warpBrokenMask |= u64{warp.broken} << warp.id.slot;
      add_bulk_warp(records, warp, sizes);
    }
    out.put(masks).append(records.bytes);
  }
  return out.bytes;
}

Bytes with_section(Bytes image, std::string_view name, ByteSpan contents) {
  u64 position = 0;
  Elf64_Shdr header{};
  {
    const ElfFile elf(image);
    const ElfFile::Section* section = elf.find(name);
    if (section == nullptr) throw std::out_of_range("no section " + std::string(name));
    position = elf.header().e_shoff + (section - elf.sections().data()) * sizeof header;
    header = section->header;
  }
  header.sh_offset = image.size();
  header.sh_size = contents.size();
  Writer out{std::move(image)};
  out.append(contents).patch(position, header);
  return std::move(out.bytes);
}

}  // namespace cudaext::test
