#include "query/writes.h"

#include "query/access.h"
#include "symbols/host_abi.h"
#include "view/agent.h"
#include "view/lane_view.h"

namespace cudaext {
namespace {

using sass::Access;

/// A thread, with the values of its write.
class Writing final : public Machine {
 public:
  Writing(const Program& program, const Warp& warp, const Write& write)
      : write_(write), view_(program, warp, write.lane.lane, write.pc, reads_) {}

  std::optional<u64> register_value(u32 number) override { return view_.register_value(number); }
  void read(u64 address, std::span<u8> out) override {
    if (address != host::kOldValue && address != host::kNewValue) return view_.read(address, out);
    const Bytes& value = address == host::kOldValue ? write_.old_value : write_.new_value;
    if (value.size() != out.size()) throw Unavailable("that value is not known");
    std::ranges::copy(value, out.begin());
  }

 private:
  const Write& write_;
  LaneView::SharedReads reads_;
  LaneView view_;
};

bool is_ruled_out(const Program& program, const Warp& warp, const Watch& watch,
                  const Write& write) {
  if (watch.filter.empty()) return false;
  Writing thread(program, warp, write);
  return evaluate(watch.filter, thread) == 0U;
}

Bytes element_now(const Program& program, const Warp& warp, const Watch& watch,
                  const Write& write) {
  const auto read = [&] {
    Bytes value(watch.element);
    LaneView(program, warp, write.lane.lane, write.pc).read(write.address, value);
    return value;
  };
  return if_known(read).value_or(Bytes());
}

/// An access as a watch counts addresses, and what makes a generic address of those.
struct Aim {
  u64 address = 0, base = 0;
};

std::optional<Aim> aim_of(const Program& program, const Warp& warp, const Watch& watch,
                          const Access& access, u64 address) {
  if (!watch.kernel) return Aim{address, 0};
  LaneView view(program, warp, warp.leader(), warp.leader_pc());
  if (view.grid().entry != *watch.kernel) return {};
  const u64 offset = address % Grid::kWindowSize;
  if (access.space == Access::kShared) return Aim{offset, view.shared_window()};
  if (view.grid().resolve(address).space != Space::kShared) return {};
  return Aim{offset, address - offset};
}

/// The `value` of an element, once `data` has been stored at `at`.
Bytes overlaid(Bytes value, Range element, u64 at, ByteSpan data) {
  const Range part = element & Range{at, at + data.size()};
  if (part == element) value.resize(part.high - part.low);
  if (value.empty() || data.empty()) return {};
  std::ranges::copy(data.subspan(part.low - at, part.high - part.low),
                    &value[part.low - element.low]);
  return value;
}

void add_writes(const Program& program, const Warp& warp, const Watch& watch, const Access& access,
                Aim aim, Write write, std::vector<Write>& found) {
  const Range part = watch.range & Range{aim.address, aim.address + access.size};
  if (part.empty()) return;
  const Bytes data = data_ahead(program.device, write.lane, access);
  write.watch = watch.id;
  for (write.index = (part.low - watch.range.low) / watch.element;; ++write.index) {
    const u64 start = watch.range.low + write.index * watch.element;
    if (start >= part.high) return;
    const Range element{start, start + watch.element};
    write.address = aim.base + start;
    // Another warp may yet write there first, so the old value rules nothing out so far.
    write.old_value.clear();
    write.new_value = overlaid({}, element, aim.address, data);
    if (is_ruled_out(program, warp, watch, write)) continue;
    write.old_value = element_now(program, warp, watch, write);
    write.new_value = overlaid(write.old_value, element, aim.address, data);
    found.push_back(write);
  }
}

}  // namespace

bool Watch::concerns(const Access& access) const {
  return access.kind != Access::kLoad &&
         (access.space == Access::kGeneric ||
          access.space == (kernel ? Access::kShared : Access::kGlobal));
}

std::vector<Write> writes_ahead(const Program& program, const Warp& warp,
                                std::span<const Watch> watches) {
  std::vector<Write> found;
  const auto in = program.instruction(warp.id.device, warp.leader_pc());
  const std::optional<Access> access = in ? in->memory_access() : std::nullopt;
  if (!in || !access) return found;
  for (const u32 lane : bits_of(warp.active)) {
    const Write write{0, {warp.id, lane}, warp.leader_pc(), access->kind == Access::kAtomic};
    const std::optional<u64> address = address_ahead(program.device, write.lane, *in);
    for (const Watch& watch : watches) {
      if (!address || !watch.concerns(*access)) continue;
      if (const std::optional<Aim> aim = aim_of(program, warp, watch, *access, *address))
        add_writes(program, warp, watch, *access, *aim, write, found);
    }
  }
  return found;
}

void complete(const Program& program, const Warp& warp, std::span<const Watch> watches,
              std::vector<Write>& writes) {
  const auto watch_of = [&](const Write& write) -> const Watch& {
    return *std::ranges::find(watches, write.watch, &Watch::id);
  };
  for (Write& write : writes) {
    if (write.new_value.empty())
      write.new_value = element_now(program, warp, watch_of(write), write);
  }
  std::erase_if(writes,
                [&](const Write& it) { return is_ruled_out(program, warp, watch_of(it), it); });
}

}  // namespace cudaext
