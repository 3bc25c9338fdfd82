#include "bindings/bindings.h"
#include "link/link.h"
#include "session/requests.h"

namespace cudaext::bindings {
namespace {

using Unlocked = py::call_guard<py::gil_scoped_release>;

template <typename Result, typename... Arguments>
void bind_request(py::class_<Link>& engine, const char* name, Result (*)(Engine&, Arguments...),
                  requests::Kind kind) {
  const auto method = [=](Link& link, const std::decay_t<Arguments>&... arguments) -> Result {
    const std::string packed = pack(std::tuple(arguments...));
    if constexpr (!std::is_void_v<Result>) {
      return unpack<Result>(link.ask(name, packed));
    } else if (kind == requests::Kind::kNotice) {
      link.tell(name, packed);
    } else {
      link.ask(name, packed);
    }
  };
  engine.def(name, method, Unlocked());
}

template <typename... Arguments>
auto on_relay(void (Relay::*action)(Arguments...)) {
  return [action](Link& link, const std::decay_t<Arguments>&... arguments) {
    link.with_relay([&](Relay& relay) { (relay.*action)(arguments...); });
  };
}

void bind_values(py::module_& module) {
  py::class_<EngineStatus>(module, "Status")
      .def_readonly("pid", &EngineStatus::pid)
      .def_readonly("has_target", &EngineStatus::has_target)
      .def_readonly("failure", &EngineStatus::failure)
      .def_readonly("busy", &EngineStatus::busy)
      .def_readonly("lost", &EngineStatus::lost)
      .def_readonly("connecting", &EngineStatus::connecting)
      .def_readonly("detached", &EngineStatus::detached)
      .def_property_readonly("held", [](const EngineStatus& it) { return it.grip == Grip::kHeld; })
      .def_property_readonly("planted",
                             [](const EngineStatus& it) { return it.grip == Grip::kPlanted; })
      .def_readonly("at_rest", &EngineStatus::at_rest)
      .def_readonly("doomed", &EngineStatus::doomed);
  py::class_<Wishes>(module, "Wishes")
      .def(py::init<double, std::string, std::string, bool, bool, bool, bool, bool,
                    std::optional<bool>, bool>(),
           py::kw_only(), py::arg("timeout"), py::arg("trace_file"), py::arg("launch_breaks"),
           py::arg("log_launches"), py::arg("uses_graphs"), py::arg("watching"),
           py::arg("bystander"), py::arg("mark_launches"), py::arg("detours"),
           py::arg("precise_faults"));
  using Words = std::vector<std::string>;
  py::class_<Interest>(module, "Interest")
      .def(py::init([](Words words, Words files, std::vector<u64> addresses,
                       const std::vector<std::pair<std::string, u64>>& labels) {
        Interest interest{std::move(words), std::move(files), std::move(addresses), {}};
        for (const auto& [function, offset] : labels) interest.labels.push_back({function, offset});
        return interest;
      }));
  py::class_<DriverInProcess>(module, "DriverInProcess").def(py::init<std::string, u64, bool>());
  py::class_<Errand>(module, "Errand")
      .def_property_readonly("done", [](const Errand& it) { return it.kind == Errand::kDone; })
      .def_property_readonly("stalled", [](const Errand& it) { return it.kind == Errand::kYield; })
      .def_readonly("function", &Errand::function);
  py::class_<Watch>(module, "Watch")
      .def(py::init(
          [](u32 id, u64 start, u64 count, u32 element, std::optional<u64> kernel, Bytes filter) {
            return Watch{id, {start, start + count * element}, element, kernel, std::move(filter)};
          }));
  py::class_<Write>(module, "Write")
      .def_readonly("watch", &Write::watch)
      .def_readonly("pc", &Write::pc)
      .def_readonly("atomic", &Write::atomic)
      .def_readonly("index", &Write::index)
      .def_readonly("old_value", &Write::old_value)
      .def_readonly("new_value", &Write::new_value);
  py::class_<Work>(module, "Work")
      .def_readonly("warnings", &Work::warnings)
      .def_readonly("log", &Work::log)
      .def_readonly("files", &Work::files)
      .def_readonly("pending", &Work::pending)
      .def_readonly("launch_mark", &Work::launch_mark)
      .def_readonly("write_mark", &Work::write_mark);
  py::class_<DriverRow>(module, "Driver")
      .def_readonly("version", &DriverRow::version)
      .def_readonly("withheld", &DriverRow::withheld)
      .def_readonly("announces_all", &DriverRow::announces_all);
}

}  // namespace

void bind_engine(py::module_& module) {
  bind_values(module);
  py::class_<Link> engine(module, "Engine");
  engine.def(py::init<>())
      .def("listen", &Link::listen, Unlocked())
      .def("status", &Link::status)
      .def("spawn", on_relay(&Relay::start), Unlocked())
      .def("dismiss", on_relay(&Relay::stop), Unlocked())
      .def("hand_over", on_relay(&Relay::hand_over), Unlocked())
      .def("guard", on_relay(&Relay::guard), Unlocked())
      .def("settle_loss", on_relay(&Relay::settle_loss), Unlocked())
      .def("hurry", on_relay(&Relay::hurry), Unlocked());
  requests::for_each([&](const char* name, auto function, requests::Kind kind) {
    bind_request(engine, name, function, kind);
  });
}

}  // namespace cudaext::bindings
