#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/deque.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/tuple.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>

#include "query/rows.h"
#include "session/engine.h"

// The values that pass between gdb and an engine. Both are built together, so there are no
// versions.

namespace cudaext {

/// The user's settings, and what else the plugin wants of every run.
struct Wishes {
  double timeout = 15;
  std::string trace_file;
  std::string launch_breaks = "none";
  bool log_launches = false;
  bool uses_graphs = false;
  bool watching = false;
  bool bystander = false;
  bool mark_launches = false;
  std::optional<bool> detours;
  bool precise_faults = false;
};

/// What the plugin has to do, and to say.
struct Work {
  std::vector<std::string> warnings;
  std::vector<std::string> log;
  /// The symbol files that gdb should have. Missing if symbols can wait.
  std::optional<std::vector<std::string>> files;
  /// The modules that have more to publish, with their source files.
  std::map<u32, std::vector<std::string>> pending;
  std::optional<u64> launch_mark;
  std::optional<std::pair<Write, u64>> write_mark;
};

struct DriverRow {
  std::string version;
  std::vector<u32> withheld;
  bool announces_all = true;
};

// clang-format off
#define FIELDS(Type, ...) \
  template <typename Archive> void serialize(Archive& archive, Type& it) { archive(__VA_ARGS__); }
FIELDS(Dim3, it.x, it.y, it.z)
FIELDS(WarpId, it.device, it.sm, it.slot)
FIELDS(LaneId, it.warp, it.lane)
FIELDS(Warp, it.id, it.grid, it.block, it.first_thread, it.valid, it.active)
FIELDS(Grid, it.device, it.id, it.entry, it.size, it.block_size, it.cluster, it.host_thread,
       it.parent)
FIELDS(Filter, it.device, it.sm, it.warp, it.lane, it.grid, it.cluster, it.block, it.thread)
FIELDS(Fault, it.name, it.code, it.certainty, it.lane, it.pc, it.address, it.details)
FIELDS(DeviceInfo, it.index, it.name, it.architecture, it.sms, it.warps_per_sm)
FIELDS(ContextInfo, it.device, it.id, it.host_thread)
FIELDS(KernelRow, it.grid, it.name, it.blocks, it.threads)
FIELDS(PlaceRow, it.module, it.function, it.linkage_name, it.kernel, it.entry,
       it.architecture, it.file, it.line)
FIELDS(FunctionRow, it.name, it.linkage_name, it.kernel, it.address)
FIELDS(LineRow, it.line, it.function)
FIELDS(VariableRow, it.name, it.device, it.address, it.size, it.sources)
FIELDS(ModuleRow, it.id, it.origin.device, it.origin.context, it.origin.system, it.unloaded,
       it.architecture, it.level, it.functions, it.loaded_functions, it.first_kernel, it.source)
FIELDS(Watch, it.id, it.range.low, it.range.high, it.element, it.kernel, it.filter)
FIELDS(Write, it.watch, it.pc, it.atomic, it.index, it.old_value, it.new_value)
FIELDS(Label, it.function, it.offset)
FIELDS(Interest, it.words, it.files, it.addresses, it.labels)
FIELDS(DriverInProcess, it.path, it.base, it.record_launch_stacks)
FIELDS(Errand, it.kind, it.function)
FIELDS(Wishes, it.timeout, it.trace_file, it.launch_breaks, it.log_launches, it.uses_graphs,
       it.watching, it.bystander, it.mark_launches, it.detours, it.precise_faults)
FIELDS(Work, it.warnings, it.log, it.files, it.pending, it.launch_mark, it.write_mark)
FIELDS(DriverRow, it.version, it.withheld, it.announces_all)
FIELDS(Reply, it.status, it.body)
FIELDS(Conversation, it.pid, it.attached, it.detached, it.acknowledging, it.present, it.threads,
       it.selected, it.service_pc, it.service_overtaken, it.paused, it.cause, it.stops, it.notified,
       it.resumes, it.stepping, it.single_step, it.focus_has_run, it.failure_owed, it.watching, it.bystander,
       it.doomed)
// clang-format on

template <typename Value>
std::string pack(const Value& value) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive{bytes}(value);
  return std::move(bytes).str();
}

template <typename Value>
Value unpack(std::string packed) {
  std::istringstream bytes(std::move(packed));
  Value value{};
  cereal::BinaryInputArchive{bytes}(value);
  return value;
}

}  // namespace cudaext
