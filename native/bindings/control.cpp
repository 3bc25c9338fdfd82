#include "bindings/bindings.h"

namespace cudaext::bindings {
namespace {

using std::string;
using Strings = std::vector<string>;

RunControl& control(Engine& engine) {
  engine.target().live();
  return *engine.target().control();
}

void bind_lifetime(py::class_<Engine>& engine) {
  engine
      .def("open_dump",
           posted(+[](Engine& e, const string& path) { e.open_dump(open_file(path)); }))
      .def("load_driver",
           posted(+[](Engine& e, const string& path) { return e.load_driver(path); }))
      .def("initialize_driver", posted(+[](Engine& e, u32 pid, bool attaching) {
             return e.initialize_driver(pid, attaching);
           }))
      .def("prepare", posted(+[](Engine& e, u32 pid, bool attached, bool stopped) {
             e.stub.prepare(pid, attached, stopped);
           }))
      .def("announce", posted(+[](Engine& e) {
             e.stub.announce();
             e.stub.tick();
           }))
      .def("close_target", posted(+[](Engine& e) { e.close_target(); }))
      .def("has_target", posted(+[](Engine& e) { return e.has_target(); }))
      .def("withheld", posted(+[](Engine& e) { return e.target().live().withheld(); }))
      .def("was_detached", posted(+[](Engine& e) { return e.stub.was_detached(); }))
      .def("failure", posted(+[](Engine& e) { return e.failure; }))
      .def("set_timeout",
           posted(+[](Engine& e, double seconds) { e.set_timeout(Seconds(seconds)); }))
      .def("start_attach_stub", posted(+[](Engine& e) {
             Driver& driver = e.target().driver();
             const CUDBGResult result =
                 driver.attempt("initializeAttachStub", &CUDBGAPI_st::initializeAttachStub);
             if (driver.handshake().driver < kDescriptorAttachApi)
               Driver::check("initializeAttachStub", result);
           }))
      .def("attach_complete",
           posted(+[](Engine& e) { return control(e).events().attach_complete; }))
      .def("finish_attach", posted(+[](Engine& e) { control(e).in_transition = false; }))
      .def("begin_detach", posted(+[](Engine& e) {
             control(e).begin_detach();
             e.target().driver().invoke("clearAttachState", &CUDBGAPI_st::clearAttachState);
           }))
      .def("request_cleanup", posted(+[](Engine& e, u32 flags) {
             e.target().driver().invoke("requestCleanupOnDetach",
                                        &CUDBGAPI_st::requestCleanupOnDetach, flags);
           }))
      .def("release_devices", posted(+[](Engine& e) { e.target().live().resume(); }))
      .def("detach_complete",
           posted(+[](Engine& e) { return control(e).events().detach_complete; }))
      .def("write_dump", posted(+[](Engine& e, const string& path) {
             e.target().stopped();
             e.target().live().write_dump(path);
           }));
}

void bind_stops(py::class_<Engine>& engine) {
  engine
      .def("shown", posted(+[](Engine& e, bool on_gpu) -> string {
             e.stub.overtake_service();
             e.workspace.publisher.retry();
             static constexpr std::array kCauses = {"none",    "step",   "breakpoint",
                                                    "launch",  "exited", "fault",
                                                    "failure", "killed", "dump"};
             if (e.has_target() && e.target().control() != nullptr && !e.stub.focus_runs()) {
               control(e).hold();
               control(e).shown();
             }
             return kCauses.at(on_gpu ? static_cast<size_t>(e.stub.take_cause()) : 0);
           }))
      .def("check_faults", posted(+[](Engine& e) {
             control(e).hold();
             if (control(e).fault()) e.stub.expect_host_stop();
           }))
      .def("stop_waiting",
           posted(+[](Engine& e) { return control(e).stop_waiting() || e.stub.waits_for_gdb(); }))
      .def("select", posted(+[](Engine& e, LaneId lane) { e.target().select(lane); }))
      .def("select_fault", posted(+[](Engine& e) { e.target().select_fault(); }))
      .def("set_launch_breaks", posted(+[](Engine& e, const string& setting) {
             e.workspace.launches.set_breaks(setting);
           }))
      .def("set_watching", posted(+[](Engine& e, bool on) { e.stub.watching = on; }))
      .def("set_launch_log", posted(+[](Engine& e, bool on) { e.workspace.launches.log = on; }))
      .def("break_at_next_launch", posted(+[](Engine& e, const string& kernel) {
             e.workspace.launches.once = kernel;
             ++e.workspace.launches.generation;
           }))
      .def("set_uses_graphs", posted(+[](Engine& e, bool on) {
             e.workspace.launches.graphs = on;
             ++e.workspace.launches.generation;
           }))
      .def("set_sites", posted(+[](Engine& e, const std::map<u64, std::pair<bool, Bytes>>& sites) {
             std::map<u64, UserSite> converted;
             for (const auto& [address, site] : sites)
               converted[address] = {site.first, site.second};
             e.workspace.breakpoints.set_user_sites(std::move(converted));
           }))
      .def("site_history", posted(+[](Engine& e, u64 address) {
             return std::pair(control(e).launches().may_have_run(address),
                              e.workspace.breakpoints.tested(address));
           }));
}

void bind_symbols(py::class_<Engine>& engine) {
  using Labels = std::vector<std::pair<string, u64>>;
  engine
      .def("set_interest", posted(+[](Engine& e, const Strings& words, const Strings& files,
                                      const std::vector<u64>& addresses, const Labels& labels) {
             Interest interest{words, files, addresses, {}};
             for (const auto& [function, offset] : labels)
               interest.labels.push_back({function, offset});
             e.workspace.publisher.set_interest(std::move(interest), e.workspace.catalog);
           }))
      .def("focus_has_symbols",
           posted(+[](Engine& e) { return e.has_target() && e.target().focus_has_symbols(); }))
      .def("request_service",
           posted(+[](Engine& e, bool on) { e.workspace.service_requested = on; }))
      .def("refresh_source", posted(+[](Engine& e, const string& path) {
             e.workspace.publisher.refresh_source(path, e.workspace.catalog);
           }))
      .def("pending_modules", posted(+[](Engine& e) {
             std::map<u32, Strings> sources;
             for (auto& pending : e.workspace.publisher.pending(e.workspace.catalog))
               sources[pending.module] = pending.sources;
             return sources;
           }))
      .def("publish", posted(+[](Engine& e, u32 module, const string& path,
                                 const std::map<string, string>& sources) {
             return e.workspace.publisher.publish(e.workspace.catalog, module, path, sources);
           }))
      .def("take_stale_files",
           posted(+[](Engine& e) { return e.workspace.publisher.take_stale_files(); }))
      .def("take_messages", posted(+[](Engine& e) {
             return std::pair(std::exchange(e.workspace.warnings, {}),
                              std::exchange(e.workspace.log, {}));
           }));
}

}  // namespace

void bind_control(py::class_<Engine>& engine) {
  bind_lifetime(engine);
  bind_stops(engine);
  bind_symbols(engine);
}

}  // namespace cudaext::bindings
