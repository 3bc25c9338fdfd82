#include "device/dump_editor.h"

#include <cudacoredump.h>

#include <fstream>

namespace cudaext {

/// A field that this driver's rows are too short for is left out.
template <typename Value>
void DumpEditor::set(Dump::Row row, u64 field, Value value) {
  const Elf64_Shdr& table = dump_.section(row.table);
  if (field + sizeof value <= table.sh_entsize)
    edits_[table.sh_offset + row.index * table.sh_entsize + field] = Writer().put(value).bytes;
}

void DumpEditor::move_lane(LaneId lane, u64 pc) {
  const Dump::WarpEntry& entry = dump_.warp_entry(lane.warp);
  const Dump::Row row = entry.lanes.at(lane.lane);
  set(row, offsetof(CudbgThreadTableEntry, virtualPC), pc);
  set(row, offsetof(CudbgThreadTableEntry, syscallCallDepth), u32{0});
  u32& in_syscall = dump_.warps_[entry.index].in_syscall;
  set(entry.row, offsetof(CudbgWarpTableEntry, inSyscallLanesMask),
      in_syscall &= ~(1U << lane.lane));
  const u32 callers = dump_.child(row, CUDBG_SHT_BT);
  for (u32 index = 0, count = dump_.backtrace(row).size(); index < count; ++index)
    set({callers, index}, offsetof(CudbgBacktraceTableEntry, virtualReturnAddress), u64{0});
}

void DumpEditor::set_register(LaneId lane, RegisterFile file, u32 number, u32 value) {
  const Elf64_Shdr& section = dump_.section(dump_.registers(lane, file));
  if ((number + 1) * sizeof value <= section.sh_size)
    edits_[section.sh_offset + number * sizeof value] = Writer().put(value).bytes;
}

void DumpEditor::move_faults(const std::function<u64(u32, u64)>& moved) {
  for (const Warp& warp : dump_.warps()) {
    if (!warp.error_pc) continue;
    set(dump_.warp_entry(warp.id).row, offsetof(CudbgWarpTableEntry, errorPC),
        moved(warp.id.device, *warp.error_pc));
  }
  for (size_t index = 0; const SmFault& fault : dump_.faults_) {
    const Dump::Row row = dump_.fault_rows_[index++];
    if (fault.pc) set(row, offsetof(CudbgSmTableEntry, errorPC), moved(fault.device, *fault.pc));
  }
}

void DumpEditor::save() {
  std::fstream file(path_, std::ios::in | std::ios::out | std::ios::binary);
  for (const auto& [offset, bytes] : edits_) {
    file.seekp(static_cast<i64>(offset))
        .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }
  if (!file.flush()) throw AccessFailed("the dump could not be finished; check the free space");
}

}  // namespace cudaext
