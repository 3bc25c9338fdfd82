#include "query/lane_past.h"

namespace cudaext {
namespace {

using sass::History;
/// The constant bank in which optimised code finds the addresses of variables.
constexpr u32 kAddressBank = 4;

History::Word read_constant(const Program& program, LaneId lane, const Grid& grid, u32 bank,
                            u32 offset) {
  Device& device = program.device;
  const auto word = if_known([&] {
    return device.read_value<u32>(lane, Space::kGlobal,
                                  device.constant_bank(grid, bank).low + offset);
  });
  const CodePlace kernel = program.catalog.place(grid.device, grid.entry);
  if (!word && bank == kAddressBank && kernel) {  // The driver leaves it out, but the image has it.
    const Bytes table = kernel.module->cubin().linked(".nv.constant4");
    if (u64{offset} + sizeof(u32) > table.size()) return {};
    return Reader(ByteSpan(table).subspan(offset), "a constant bank").get<u32>();
  }
  if (word || bank != 0) return word;
  return if_known([&] { return device.read_value<u32>(lane, Space::kParameter, offset); });
}

}  // namespace

History::Now lane_now(const Program& program, const Warp& warp, u32 lane) {
  const LaneId id{warp.id, lane};
  const Grid grid = program.device.grid(warp.id.device, warp.grid);
  const Dim3 thread = grid.block_size.unflatten(warp.first_thread + lane);
  return {warp.pc[lane],
          [&program, id](sass::File file, u32 number) {
            return if_known([&] { return program.device.read_register(id, file, number); });
          },
          [&program, id, grid](u32 bank, u32 offset) {
            return read_constant(program, id, grid, bank, offset);
          },
          {{0x00, lane},
           {0x21, thread.x},
           {0x22, thread.y},
           {0x23, thread.z},
           {0x25, warp.block.x},
           {0x26, warp.block.y},
           {0x27, warp.block.z},
           {0x88, grid.rank_of(warp.block)}}};
}

std::optional<u64> value_before(const History& history, const History::Now& now, u64 at,
                                sass::File file, u32 number, bool wide) {
  if (file == sass::File::kGeneral && number == sass::kZeroRegister) return 0;
  const History::Word low = history.before(now, at, file, number);
  const History::Word high = wide ? history.before(now, at, file, number + 1) : 0;
  if (!low || !high) return {};
  return u64{*high} << 32 | *low;
}

}  // namespace cudaext
