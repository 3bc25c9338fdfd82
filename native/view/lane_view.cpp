#include "view/lane_view.h"

#include "symbols/host_abi.h"

namespace cudaext {
namespace {

constexpr u32 kFirstResultRegister = 4;

bool within(u64 address, u64 window) { return address - window < host::kWindowSize; }

bool is_record(u64 address) {
  return address < host::kRecordsTop && address >= host::record_address(host::kMaxDepth - 1);
}

[[noreturn]] void nothing_at(u64 address) { throw Unavailable("nothing is at " + hex(address)); }

void copy_part(const Bytes& whole, u64 offset, std::span<u8> out) {
  if (offset + out.size() > whole.size()) nothing_at(offset);
  std::copy_n(whole.begin() + static_cast<i64>(offset), out.size(), out.begin());
}

}  // namespace

LaneView::LaneView(const Program& program, const Warp& warp, u32 lane, u64 pc)
    : program_(program), warp_(warp), lane_(lane), pc_(pc), stack_(program, warp, lane, pc) {}

LaneView::LaneView(const Program& program, const Warp& warp, u32 lane, u64 pc, SharedReads& reads)
    : LaneView(program, warp, lane, pc) {
  shared_reads_ = &reads;
}

size_t LaneView::depth() { return shared_reads_ != nullptr ? 0 : stack_.pcs().size() - 1; }

const Grid& LaneView::grid() {
  if (exited()) throw Unavailable("the thread has exited");
  if (!grid_) grid_ = program_.device.grid(warp_.id.device, warp_.grid);
  return *grid_;
}

u64 LaneView::local_window() {
  return grid().local_window != 0 ? grid().local_window : host::kLocalWindow;
}

u64 LaneView::shared_window() {
  if (grid().shared_window == 0) return host::kSharedWindow;
  return grid().shared_window + grid().rank_of(warp_.block) * Grid::kWindowSize;
}

// gdb has no unwind rules outside the code that it knows. It takes the caller's PC from the top of
// the stack, and leaves the caller the same frame base.
bool LaneView::unwinds_by_default() { return !stack_.place(0) && depth() > 0; }

std::optional<u64> LaneView::register_value(u32 number) try {
  switch (number) {
    case host::remote::kPc:
      return pc_;
    case host::remote::kFrameRecord:
      return unwinds_by_default() ? host::record_address(depth() - 1) - sizeof(u64)
                                  : host::record_address(depth());
    case host::remote::kFrameBase:
      return local_window() + stack_.frame_base(unwinds_by_default() ? 1 : 0);
    case host::remote::kSharedBase:
      return shared_window();
    case host::remote::kParameterBase:
      return exited() ? std::nullopt : std::optional(host::kParameters);
    case host::remote::kFlags:
      return 0;
    default:
      return result_register(number);
  }
} catch (const Unavailable&) {
  return {};
} catch (const AccessFailed&) {
  return {};
} catch (const FormatError&) {
  return {};
}

// The GPU returns any small value packed into R4 and up. The host's ABI spreads it over integer
// and floating-point registers by the class of each half.
std::optional<u64> LaneView::result_register(u32 number) {
  using namespace host::remote;
  if (!returned_ || returned_->result_size > host::kResultSize) return {};
  if (returned_->result_size > kLargestRegisterResult) {
    return number == kIntegerResult[0] ? std::optional(host::kResult) : std::nullopt;
  }
  size_t integers = 0;
  size_t floats = 0;
  for (u64 offset = 0; offset < returned_->result_size; offset += 8) {
    const bool is_float = returned_->result_is_float[offset / 8];
    if (number != (is_float ? kFloatResult[floats++] : kIntegerResult[integers++])) continue;
    u64 value = 0;
    read(host::kResult + offset,
         bytes_of(value).first(std::min<u64>(8, returned_->result_size - offset)));
    return value;
  }
  return {};
}

Bytes LaneView::builtins() {
  const Dim3 thread = grid().block_size.unflatten(warp_.first_thread + lane_);
  Writer out;
  for (const Dim3 value : {thread, warp_.block, grid().block_size, grid().size,
                           grid().cluster_of(warp_.block), grid().cluster_size()}) {
    out.put(value).put(u32{0});
  }
  return out.put(kWarpSize).bytes;
}

size_t LaneView::frame_at(u64 address) {
  const u64 from_kernel = (host::kRecordsTop - 1 - address) / host::kRecordSize;
  if (!is_record(address) || from_kernel > depth()) nothing_at(address);
  return depth() - from_kernel;
}

const Slot& LaneView::slot_at(size_t frame, u64 offset) {
  const CodePlace code = stack_.place(frame);
  if (!code) nothing_at(offset);
  const auto layout = code.module->layouts.find(code.function);
  const u64 index = offset / host::kSlotSize - 1;
  if (layout == code.module->layouts.end() || index >= layout->second.slots.size())
    nothing_at(offset);
  return layout->second.slots[index];
}

void LaneView::read_record(u64 address, std::span<u8> out) {
  const size_t frame = frame_at(address);
  const u64 offset = address % host::kRecordSize;
  const u64 caller = frame == depth() ? host::kUnknownCallerPc : stack_.pcs()[frame + 1];
  if (constexpr u64 kTop = host::kRecordSize - sizeof caller; offset >= kTop)
    return copy_part(Writer().put(caller).bytes, offset - kTop, out);
  if (offset < host::kSlotSize) {
    Writer header;
    header.put(caller);
    if (offset + out.size() > header.size()) {
      header.put(frame == depth() ? 0 : local_window() + stack_.frame_base(frame + 1));
    }
    return copy_part(header.bytes, offset, out);
  }
  const Slot& slot = slot_at(frame, offset);
  const auto [cached, added] = slots_.try_emplace(address / host::kSlotSize, host::kSlotSize);
  Bytes& contents = cached->second;
  if (added) {
    try {
      stack_.read_slot(frame, slot, contents);
      contents[host::kSlotValueSize] = 1;
    } catch (const Unavailable&) {
      contents[host::kSlotValueSize] = 0;
    } catch (const AccessFailed&) {
      slots_.erase(cached);
      throw;
    }
  }
  // Only the mark may be read of a value that is not there.
  if (contents[host::kSlotValueSize] == 0 && offset % host::kSlotSize != host::kSlotValueSize) {
    nothing_at(address);
  }
  copy_part(contents, offset % host::kSlotSize, out);
}

std::pair<Space, u64> LaneView::resolve(u64 address) {
  if (!exited()) {
    if (within(address, host::kParameters)) return {Space::kParameter, address - host::kParameters};
    if (within(address, local_window())) return {Space::kLocal, address - local_window()};
    if (within(address, shared_window())) return {Space::kShared, address - shared_window()};
  }
  if (address >= host::kInvented) nothing_at(address);
  const bool global = exited() || grid().resolve(address).space == Space::kGlobal;
  return {global ? Space::kGlobal : Space::kGeneric, address};
}

void LaneView::read(u64 address, std::span<u8> out) {
  if (is_record(address)) return read_record(address, out);
  if (within(address, host::kBuiltins))
    return copy_part(builtins(), address - host::kBuiltins, out);
  if (returned_ && within(address, host::kResult)) {
    Writer result;
    for (u32 word = 0; word * 4 < std::min(returned_->result_size, host::kResultSize); ++word) {
      result.put(stack_.read(0, Home::of(Home::kRegister, kFirstResultRegister + word)));
    }
    return copy_part(result.bytes, address - host::kResult, out);
  }
  const auto [space, offset] = resolve(address);
  if (shared_reads_ == nullptr || space == Space::kLocal || space == Space::kGeneric) {
    return program_.device.read(lane(), space, offset, out);
  }
  // Neighbouring lanes read neighbouring words, and a line costs the driver no more than a word.
  constexpr u64 kLine = 256;
  const u64 skew = address % kLine;
  const bool whole_line = skew + out.size() <= kLine && space != Space::kParameter;
  for (const Range part :
       {whole_line ? Range{skew, kLine} : Range{0, out.size()}, Range{0, out.size()}}) {
    const auto [cached, added] =
        shared_reads_->try_emplace({address - part.low, part.high}, part.high);
    const auto fill = [&, space = space, offset = offset, &line = cached->second] {
      program_.device.read(lane(), space, offset - part.low, line);
      return true;
    };
    if (added && !if_known(fill)) cached->second.clear();
    if (!cached->second.empty()) return copy_part(cached->second, part.low, out);
  }
  nothing_at(address);
}

void LaneView::write(u64 address, ByteSpan data) {
  slots_.clear();
  if (!is_record(address)) {
    const auto [space, offset] = resolve(address);
    return program_.device.write(lane(), space, offset, data);
  }
  const size_t frame = frame_at(address);
  const Slot& slot = slot_at(frame, address % host::kRecordSize);
  const u64 offset = address % host::kSlotSize;
  if (offset + data.size() > host::kSlotValueSize) nothing_at(address);
  Bytes contents(host::kSlotSize);
  stack_.read_slot(frame, slot, contents);
  std::ranges::copy(data, &contents[offset]);
  stack_.write_slot(frame, slot, contents);
}

}  // namespace cudaext
