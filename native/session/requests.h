#pragma once

#include "session/wire.h"

// All that the plugin can ask of an engine. Arguments and results are values that cross a socket.
// python/cudaext/_native.pyi says what each means to the plugin.

namespace cudaext::requests {

using std::string;
using Part = std::pair<u64, u64>;
using RunRow = std::tuple<u32, i64, u64, u32, u32, std::optional<Bytes>>;

// control_requests.cpp
void configure(Engine& engine, const Wishes& wishes);
void set_breakpoints(Engine& engine, const std::map<u64, std::pair<bool, Bytes>>& sites,
                     const Interest& interest);
void set_watches(Engine& engine, const std::vector<Watch>& watches);
void open_dump(Engine& engine, const string& path);
void rehearse(Engine& engine, const DriverInProcess& library);
void start(Engine& engine);
void begin_attach(Engine& engine, const DriverInProcess& library);
void begin_detach(Engine& engine);
Errand next_errand(Engine& engine);
void present(Engine& engine, u32 pid, bool attached, bool stopped);
void close_target(Engine& engine);
void pause(Engine& engine, bool on);
void request_service(Engine& engine);
void break_at_next_launch(Engine& engine, const string& kernel);
/// Once this has returned, the notices before it hold for whatever the host launches.
void catch_up(Engine& engine);
void finish_inlined(Engine& engine, bool on);
void refresh_source(Engine& engine, const string& path);
std::pair<string, bool> shown(Engine& engine, bool on_gpu, bool interrupted);
std::optional<Fault> final_fault(Engine& engine);
bool stop_waiting(Engine& engine);
void select(Engine& engine, std::optional<LaneId> lane);
Work work(Engine& engine, bool for_focus);
string publish(Engine& engine, u32 module, const string& path,
               const std::map<string, string>& sources);
void write_dump(Engine& engine, const string& path);

// query_requests.cpp
DriverRow driver(Engine& engine);
std::vector<DeviceInfo> devices(Engine& engine);
std::vector<ContextInfo> contexts(Engine& engine);
std::vector<KernelRow> kernels(Engine& engine);
std::pair<Grid, string> kernel_of(Engine& engine, u32 device, i64 id);
u64 warp_count(Engine& engine);
std::vector<std::pair<Warp, u32>> warps(Engine& engine, const Filter& filter, u64 limit);
std::optional<std::pair<Warp, u32>> focus(Engine& engine);
std::optional<Fault> fault(Engine& engine);
std::vector<u64> launch_stack(Engine& engine, const Grid& grid);
std::vector<RunRow> scan_pcs(Engine& engine, const Filter& filter, Part part);
std::vector<RunRow> scan_stacks(Engine& engine, const Filter& filter, Part part);
std::vector<RunRow> scan_values(Engine& engine, const Filter& filter, Part part,
                                const std::map<u64, std::pair<Bytes, u32>>& probes);
u32 barriers_ahead(Engine& engine, u32 device, const std::vector<u64>& pcs);
std::vector<Bytes> parameters(Engine& engine, LaneId lane);
u32 shared_size(Engine& engine, LaneId lane);
u64 space_base(Engine& engine, bool shared);
std::pair<u64, u64> constant_bank(Engine& engine, u32 bank);
Bytes read_global(Engine& engine, u64 address, u64 size);
std::vector<std::optional<u32>> registers(Engine& engine, u64 record, u32 file);
std::pair<bool, u64> site_history(Engine& engine, u64 address);
std::pair<bool, string> site_detour(Engine& engine, u64 address);
std::map<string, u32> watched_stores(Engine& engine);
std::optional<PlaceRow> place(Engine& engine, u64 address);
std::pair<std::vector<string>, u32> ptx(Engine& engine, u64 address);
Bytes code(Engine& engine, u64 address);
std::vector<ModuleRow> modules(Engine& engine);
std::vector<FunctionRow> functions(Engine& engine, u32 module);
std::vector<LineRow> lines(Engine& engine, u32 module, const string& file);
std::vector<VariableRow> variables(Engine& engine, const string& name);
std::vector<VariableRow> managed_variables(Engine& engine);

/// Nobody waits for a notice, so it is never held up by a slow driver, and its errors are lost.
enum class Kind : u8 { kQuestion, kNotice };

/// Calls `visit(name, function, kind)` for each request.
template <typename Visit>
void for_each(Visit visit) {
#define NOTICE(name) visit(#name, &(name), Kind::kNotice)
#define QUESTION(name) visit(#name, &(name), Kind::kQuestion)
  NOTICE(configure), NOTICE(set_breakpoints), NOTICE(rehearse), NOTICE(pause);
  NOTICE(finish_inlined), NOTICE(set_watches);
  NOTICE(request_service), NOTICE(break_at_next_launch), NOTICE(refresh_source);
  QUESTION(open_dump), QUESTION(start), QUESTION(begin_attach), QUESTION(begin_detach);
  QUESTION(next_errand), QUESTION(present), QUESTION(close_target), QUESTION(shown);
  QUESTION(final_fault), QUESTION(stop_waiting), QUESTION(select), QUESTION(work);
  QUESTION(catch_up);
  QUESTION(publish), QUESTION(write_dump), QUESTION(watched_stores);
  QUESTION(driver), QUESTION(devices), QUESTION(contexts), QUESTION(kernels), QUESTION(kernel_of);
  QUESTION(warp_count), QUESTION(warps), QUESTION(focus), QUESTION(fault), QUESTION(launch_stack);
  QUESTION(scan_pcs), QUESTION(scan_stacks), QUESTION(scan_values), QUESTION(read_global);
  QUESTION(registers), QUESTION(site_history), QUESTION(site_detour), QUESTION(place);
  QUESTION(ptx), QUESTION(code), QUESTION(modules), QUESTION(functions), QUESTION(lines);
  QUESTION(variables), QUESTION(managed_variables), QUESTION(barriers_ahead);
  QUESTION(parameters), QUESTION(shared_size), QUESTION(space_base), QUESTION(constant_bank);
#undef NOTICE
#undef QUESTION
}

}  // namespace cudaext::requests
