#include "query/waits.h"
#include "session/requests.h"

namespace cudaext::requests {
namespace {

std::vector<RunRow> runs(const Program& program, const Filter& filter, Part part,
                         const Question& question) {
  std::vector<RunRow> rows;
  for (Run& run : scan(program, filter, {part.first, part.second}, question)) {
    rows.emplace_back(run.first_lane.warp.device, run.grid, run.block, run.first, run.last,
                      std::move(run.answer));
  }
  return rows;
}

LaneView& focused(Engine& engine) {
  engine.target().stopped();
  LaneView* view = engine.target().focus().view();
  if (view == nullptr)
    throw Unavailable("No GPU thread is in focus. \"info cuda kernels\" lists what is on the GPU.");
  return *view;
}

}  // namespace

DriverRow driver(Engine& engine) {
  const LiveDevice& device = engine.target().live();
  const auto [major, minor, revision] = engine.target().driver().handshake().driver;
  return {std::to_string(major) + "." + std::to_string(minor) + "." + std::to_string(revision),
          device.withheld(), device.announces_reliably()};
}

std::vector<DeviceInfo> devices(Engine& engine) { return engine.target().device().devices(); }

std::vector<ContextInfo> contexts(Engine& engine) { return engine.target().device().contexts(); }

std::vector<KernelRow> kernels(Engine& engine) {
  return describe_kernels(engine.target().stopped());
}

std::pair<Grid, string> kernel_of(Engine& engine, u32 device, i64 id) {
  const Grid grid = engine.target().stopped().device.grid(device, id);
  return {grid, kernel_name(engine.workspace.catalog, grid)};
}

u64 warp_count(Engine& engine) { return engine.target().stopped().device.warps().size(); }

std::vector<std::pair<Warp, u32>> warps(Engine& engine, const Filter& filter, u64 limit) {
  Device& device = engine.target().stopped().device;
  std::vector<std::pair<Warp, u32>> found;
  for (const Warp& warp : device.warps()) {
    if (found.size() == limit) break;
    if (const u32 lanes = filter.lanes(device, warp)) found.emplace_back(warp, lanes);
  }
  return found;
}

std::optional<std::pair<Warp, u32>> focus(Engine& engine) {
  const std::optional<LaneId> lane =
      engine.has_target() ? engine.target().focus().lane() : std::nullopt;
  if (!lane) return {};
  return std::pair(engine.target().focus().view()->warp(), lane->lane);
}

std::optional<Fault> fault(Engine& engine) {
  return engine.has_target() ? engine.target().fault() : std::nullopt;
}

std::vector<u64> launch_stack(Engine& engine, const Grid& grid) {
  return engine.target().stopped().device.launch_stack(grid);
}

std::vector<RunRow> scan_pcs(Engine& engine, const Filter& filter, Part part) {
  const Program& program = engine.target().stopped();
  return runs(program, filter, part, ask_pc(program));
}

std::vector<RunRow> scan_stacks(Engine& engine, const Filter& filter, Part part) {
  const Program& program = engine.target().stopped();
  return runs(program, filter, part, ask_stack(program));
}

std::vector<RunRow> scan_values(Engine& engine, const Filter& filter, Part part,
                                const std::map<u64, std::pair<Bytes, u32>>& probes) {
  std::map<u64, Probe> converted;
  for (const auto& [pc, probe] : probes) converted[pc] = {probe.first, probe.second};
  const Program& program = engine.target().stopped();
  return runs(program, filter, part, ask_value(program, converted));
}

u32 barriers_ahead(Engine& engine, u32 device, const std::vector<u64>& pcs) {
  return cudaext::barriers_ahead(engine.target().stopped(), device, pcs);
}

std::vector<Bytes> parameters(Engine& engine, LaneId lane) {
  const Program& program = engine.target().stopped();
  const std::optional<Warp> warp = program.device.warp(lane.warp);
  if (!warp) throw Unavailable("the warp has exited");
  const Grid grid = program.device.grid(lane.warp.device, warp->grid);
  const CodePlace kernel = program.catalog.place(grid.device, grid.entry);
  if (!kernel) throw Unavailable("the kernel's module is not known");
  std::vector<Bytes> values;
  for (const Parameter& parameter : kernel.module->parameters(*kernel.function))
    program.device.read(lane, Space::kParameter, parameter.offset,
                        values.emplace_back(parameter.size));
  return values;
}

u32 shared_size(Engine& engine, LaneId lane) {
  return engine.target().stopped().device.shared_size(lane.warp);
}

u64 space_base(Engine& engine, bool shared) {
  return shared ? focused(engine).shared_window() : focused(engine).local_window();
}

std::pair<u64, u64> constant_bank(Engine& engine, u32 bank) {
  const Range range = engine.target().device().constant_bank(focused(engine).grid(), bank);
  return {range.low, range.high};
}

Bytes read_global(Engine& engine, u64 address, u64 size) {
  Bytes data(size);
  engine.target().stopped().device.read({}, Space::kGlobal, address, data);
  return data;
}

std::vector<std::optional<u32>> registers(Engine& engine, u64 record, u32 file) {
  static constexpr std::array kKinds = {Home::kRegister, Home::kPredicate, Home::kUniform,
                                        Home::kUniformPredicate};
  LaneView& view = focused(engine);
  if (view.exited()) throw Unavailable("The thread has exited, and its registers are gone.");
  const size_t frame = view.frame_at(record);
  const Home::Kind kind = kKinds.at(file);
  std::vector<std::optional<u32>> values(
      engine.target().device().register_count(view.lane().warp, static_cast<RegisterFile>(file)));
  for (u32 number = 0; number < values.size(); ++number) {
    values[number] = if_known([&] { return view.stack().read(frame, Home::of(kind, number)); });
  }
  return values;
}

std::pair<bool, u64> site_history(Engine& engine, u64 address) {
  engine.target().live();
  return {engine.control()->launches().may_have_run(address),
          engine.workspace.breakpoints.tested(address)};
}

std::pair<bool, string> site_detour(Engine& engine, u64 address) {
  engine.target().live();
  const Detours& detours = engine.control()->detours();
  return {detours.has_filtered(address), detours.describe(address)};
}

std::map<string, u32> watched_stores(Engine& engine) {
  engine.target().live();
  return engine.control()->detours().describe_stores();
}

std::optional<PlaceRow> place(Engine& engine, u64 address) {
  return describe_place(engine.place(address));
}

std::pair<std::vector<string>, u32> ptx(Engine& engine, u64 address) {
  return describe_ptx(engine.place(address));
}

Bytes code(Engine& engine, u64 address) {
  return engine.target().stopped().code(engine.place(address));
}

std::vector<ModuleRow> modules(Engine& engine) {
  return describe_modules(engine.workspace.catalog);
}

std::vector<FunctionRow> functions(Engine& engine, u32 module) {
  return describe_functions(module_by_id(engine.workspace.catalog, module));
}

std::vector<LineRow> lines(Engine& engine, u32 module, const string& file) {
  return describe_lines(module_by_id(engine.workspace.catalog, module), file);
}

std::vector<VariableRow> variables(Engine& engine, const string& name) {
  return describe_variables(engine.workspace.catalog,
                            [&](const DataSymbol& symbol) { return symbol.name == name; });
}

std::vector<VariableRow> managed_variables(Engine& engine) {
  return describe_variables(engine.workspace.catalog, &DataSymbol::managed);
}

}  // namespace cudaext::requests
