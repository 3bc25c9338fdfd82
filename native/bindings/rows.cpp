#include "query/rows.h"

#include "bindings/bindings.h"
#include "query/fault.h"

namespace cudaext::bindings {
namespace {

template <typename Enum, size_t N>
std::string name_of(Enum value, const std::array<const char*, N>& names) {
  return names.at(static_cast<size_t>(value));
}
constexpr std::array kLevels = {"none", "lines", "full"};

void bind_threads(py::module_& module) {
  py::class_<LaneId>(module, "Lane")
      .def_property_readonly("device", [](const LaneId& id) { return id.warp.device; })
      .def_property_readonly("sm", [](const LaneId& id) { return id.warp.sm; })
      .def_property_readonly("warp", [](const LaneId& id) { return id.warp.slot; })
      .def_readonly("lane", &LaneId::lane);
  py::class_<Warp>(module, "Warp")
      .def("lane",
           [](const Warp& warp, u32 lane) {
             return LaneId{warp.id, lane};
           })
      .def_property_readonly("leader",
                             [](const Warp& warp) {
                               return LaneId{warp.id, warp.leader()};
                             })
      .def_readonly("grid", &Warp::grid)
      .def_readonly("block", &Warp::block)
      .def_readonly("first_thread", &Warp::first_thread)
      .def_readonly("valid", &Warp::valid)
      .def_readonly("active", &Warp::active);
  py::class_<Filter>(module, "Filter")
      .def(py::init<>())
      .def_readwrite("device", &Filter::device)
      .def_readwrite("sm", &Filter::sm)
      .def_readwrite("warp", &Filter::warp)
      .def_readwrite("lane", &Filter::lane)
      .def_readwrite("grid", &Filter::grid)
      .def_readwrite("cluster", &Filter::cluster)
      .def_readwrite("block", &Filter::block)
      .def_readwrite("thread", &Filter::thread);
  py::class_<Grid>(module, "Grid")
      .def_readonly("device", &Grid::device)
      .def_readonly("id", &Grid::id)
      .def_readonly("entry", &Grid::entry)
      .def_readonly("size", &Grid::size)
      .def_readonly("block_size", &Grid::block_size)
      .def_property_readonly("cluster_size", &Grid::cluster_size)
      .def_property_readonly("clustered", &Grid::clustered)
      .def("cluster_of", &Grid::cluster_of)
      .def_readonly("parent", &Grid::parent)
      .def_readonly("host_thread", &Grid::host_thread);
  py::class_<arch::Mbarrier>(module, "Mbarrier")
      .def_readonly("pending", &arch::Mbarrier::pending)
      .def_readonly("expected", &arch::Mbarrier::expected)
      .def_readonly("bytes", &arch::Mbarrier::bytes)
      .def_readonly("phase", &arch::Mbarrier::phase);
  module.def("mbarrier", arch::mbarrier);
  py::class_<KernelRow>(module, "Kernel")
      .def_readonly("grid", &KernelRow::grid)
      .def_readonly("name", &KernelRow::name)
      .def_readonly("blocks", &KernelRow::blocks)
      .def_readonly("threads", &KernelRow::threads);
  py::class_<Fault>(module, "Fault")
      .def_readonly("name", &Fault::name)
      .def_readonly("code", &Fault::code)
      .def_property_readonly(
          "certainty",
          [](const Fault& fault) {
            return name_of(fault.certainty, std::array{"certain", "likely", "warp", "none"});
          })
      .def_readonly("lane", &Fault::lane)
      .def_readonly("pc", &Fault::pc)
      .def_readonly("address", &Fault::address)
      .def_readonly("details", &Fault::details);
}

void bind_code(py::module_& module) {
  py::class_<PlaceRow>(module, "Place")
      .def_readonly("module", &PlaceRow::module)
      .def_readonly("function", &PlaceRow::function)
      .def_readonly("linkage_name", &PlaceRow::linkage_name)
      .def_readonly("kernel", &PlaceRow::kernel)
      .def_readonly("entry", &PlaceRow::entry)
      .def_readonly("architecture", &PlaceRow::architecture)
      .def_readonly("file", &PlaceRow::file)
      .def_readonly("line", &PlaceRow::line);
  py::class_<FunctionRow>(module, "Function")
      .def_readonly("name", &FunctionRow::name)
      .def_readonly("linkage_name", &FunctionRow::linkage_name)
      .def_readonly("kernel", &FunctionRow::kernel)
      .def_readonly("address", &FunctionRow::address);
  py::class_<LineRow>(module, "Line")
      .def_readonly("line", &LineRow::line)
      .def_readonly("function", &LineRow::function);
  py::class_<ModuleRow>(module, "Module")
      .def_readonly("id", &ModuleRow::id)
      .def_property_readonly("device", [](const ModuleRow& row) { return row.origin.device; })
      .def_property_readonly("context", [](const ModuleRow& row) { return row.origin.context; })
      .def_property_readonly("system", [](const ModuleRow& row) { return row.origin.system; })
      .def_readonly("unloaded", &ModuleRow::unloaded)
      .def_readonly("architecture", &ModuleRow::architecture)
      .def_property_readonly("level",
                             [](const ModuleRow& row) { return name_of(row.level, kLevels); })

      .def_readonly("functions", &ModuleRow::functions)
      .def_readonly("loaded_functions", &ModuleRow::loaded_functions)
      .def_readonly("first_kernel", &ModuleRow::first_kernel)
      .def_readonly("source", &ModuleRow::source);
}

}  // namespace

void bind_rows(py::module_& module) {
  bind_threads(module);
  bind_code(module);
  py::class_<DeviceInfo>(module, "Device")
      .def_readonly("index", &DeviceInfo::index)
      .def_readonly("name", &DeviceInfo::name)
      .def_readonly("architecture", &DeviceInfo::architecture)
      .def_readonly("sms", &DeviceInfo::sms)
      .def_readonly("warps_per_sm", &DeviceInfo::warps_per_sm);
  py::class_<ContextInfo>(module, "Context")
      .def_readonly("device", &ContextInfo::device)
      .def_readonly("id", &ContextInfo::id)
      .def_readonly("host_thread", &ContextInfo::host_thread);
  py::class_<VariableRow>(module, "Variable")
      .def_readonly("name", &VariableRow::name)
      .def_readonly("device", &VariableRow::device)
      .def_readonly("address", &VariableRow::address)
      .def_readonly("size", &VariableRow::size)
      .def_readonly("sources", &VariableRow::sources);
}

}  // namespace cudaext::bindings
