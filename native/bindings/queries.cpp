#include "bindings/bindings.h"
#include "query/rows.h"

namespace cudaext::bindings {
namespace {

using std::string;
using Part = std::pair<u64, u64>;
using RunRow = std::tuple<u32, i64, u64, u32, u32, std::optional<Bytes>>;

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

void bind_threads(py::class_<Engine>& engine) {
  engine.def("devices", posted(+[](Engine& e) { return e.target().device().devices(); }))
      .def("contexts", posted(+[](Engine& e) { return e.target().device().contexts(); }))
      .def("kernels", posted(+[](Engine& e) { return describe_kernels(e.target().stopped()); }))
      .def("kernel_of", posted(+[](Engine& e, u32 device, i64 id) {
             const Grid grid = e.target().stopped().device.grid(device, id);
             return std::pair(grid, kernel_name(e.workspace.catalog, grid));
           }))
      .def("warp_count",
           posted(+[](Engine& e) { return e.target().stopped().device.warps().size(); }))
      .def("warps", posted(+[](Engine& e, const Filter& filter, size_t limit) {
             Device& device = e.target().stopped().device;
             std::vector<std::pair<Warp, u32>> found;
             for (const Warp& warp : device.warps()) {
               if (found.size() == limit) break;
               if (const u32 lanes = filter.lanes(device, warp)) found.emplace_back(warp, lanes);
             }
             return found;
           }))
      .def("focus", posted(+[](Engine& e) -> std::optional<std::pair<Warp, u32>> {
             if (!e.has_target() || !e.target().focus().lane()) return {};
             return std::pair(e.target().focus().view()->warp(), e.target().focus().lane()->lane);
           }))
      .def("fault",
           posted(+[](Engine& e) { return e.has_target() ? e.target().fault() : std::nullopt; }))
      .def("launch_stack", posted(+[](Engine& e, const Grid& grid) {
             return e.target().stopped().device.launch_stack(grid);
           }))
      .def("scan_pcs", posted(+[](Engine& e, const Filter& filter, Part part) {
             const Program& program = e.target().stopped();
             return runs(program, filter, part, ask_pc(program));
           }))
      .def("scan_stacks", posted(+[](Engine& e, const Filter& filter, Part part) {
             const Program& program = e.target().stopped();
             return runs(program, filter, part, ask_stack(program));
           }))
      .def("scan_values", posted(+[](Engine& e, const Filter& filter, Part part,
                                     const std::map<u64, std::pair<Bytes, u32>>& code) {
             std::map<u64, Probe> probes;
             for (const auto& [pc, probe] : code) probes[pc] = {probe.first, probe.second};
             const Program& program = e.target().stopped();
             return runs(program, filter, part, ask_value(program, probes));
           }));
}

void bind_values(py::class_<Engine>& engine) {
  engine
      .def("read_global", posted(+[](Engine& e, u64 address, u64 size) {
             Bytes data(size);
             e.target().stopped().device.read({}, Space::kGlobal, address, data);
             return data;
           }))
      .def("registers", posted(+[](Engine& e, u64 record, u32 file) {
             static constexpr std::array kKinds = {Home::kRegister, Home::kPredicate,
                                                   Home::kUniform, Home::kUniformPredicate};
             LaneView& view = focused(e);
             if (view.exited())
               throw Unavailable("The thread has exited, and its registers are gone.");
             const size_t frame = view.frame_at(record);
             const Home::Kind kind = kKinds.at(file);
             std::vector<std::optional<u32>> values(e.target().device().register_count(
                 view.lane().warp, static_cast<RegisterFile>(file)));
             for (u32 number = 0; number < values.size(); ++number) {
               values[number] =
                   if_known([&] { return view.stack().read(frame, Home::of(kind, number)); });
             }
             return values;
           }));
}

void bind_code(py::class_<Engine>& engine) {
  engine
      .def("place",
           posted(+[](Engine& e, u64 address) { return describe_place(e.place(address)); }))
      .def("ptx", posted(+[](Engine& e, u64 address) { return describe_ptx(e.place(address)); }))
      .def("code", posted(+[](Engine& e, u64 address) {
             return e.target().stopped().code(e.place(address));
           }))
      .def("modules", posted(+[](Engine& e) { return describe_modules(e.workspace.catalog); }))
      .def("functions", posted(+[](Engine& e, u32 id) {
             return describe_functions(module_by_id(e.workspace.catalog, id));
           }))
      .def("lines", posted(+[](Engine& e, u32 id, const string& file) {
             return describe_lines(module_by_id(e.workspace.catalog, id), file);
           }));
}

}  // namespace

void bind_queries(py::class_<Engine>& engine) {
  bind_threads(engine);
  bind_values(engine);
  bind_code(engine);
}

}  // namespace cudaext::bindings
