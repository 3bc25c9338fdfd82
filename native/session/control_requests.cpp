#include "session/requests.h"

namespace cudaext::requests {
namespace {

RunControl& control(Engine& engine) {
  engine.target().live();
  return *engine.control();
}

}  // namespace

void configure(Engine& engine, const Wishes& wishes) {
  engine.timeout_seconds = wishes.timeout;
  engine.stub.said.watching = wishes.watching;
  engine.stub.said.bystander = wishes.bystander;
  engine.workspace.detours = wishes.detours;
  engine.workspace.precise_faults = wishes.precise_faults;
  LaunchPolicy& launches = engine.workspace.launches;
  launches.log = wishes.log_launches;
  launches.marked = wishes.mark_launches;
  launches.graphs = wishes.uses_graphs;
  launches.set_breaks(wishes.launch_breaks);
  if (engine.host.descriptor()) trace_to(wishes.trace_file);
}

void set_breakpoints(Engine& engine, const std::map<u64, std::pair<bool, Bytes>>& sites,
                     const Interest& interest) {
  std::map<u64, UserSite> converted;
  for (const auto& [address, site] : sites) converted[address] = {site.first, site.second};
  engine.workspace.breakpoints.set_user_sites(std::move(converted));
  engine.workspace.publisher.set_interest(interest, engine.workspace.catalog);
}

void set_watches(Engine& engine, const std::vector<Watch>& watches) {
  engine.workspace.watches = watches;
}

void open_dump(Engine& engine, const string& path) { engine.open_dump(open_file(path)); }

void rehearse(Engine& engine, const DriverInProcess& library) try {
  engine.load_driver(library).rehearse();
} catch (const Error& error) {
  engine.close_target();
  engine.failure = error.what();
}

void start(Engine& engine) { engine.attachment().start(); }

void begin_attach(Engine& engine, const DriverInProcess& library) {
  engine.load_driver(library).begin_attach();
}

void begin_detach(Engine& engine) {
  control(engine);
  engine.attachment().begin_detach();
}

Errand next_errand(Engine& engine) {
  return engine.attachment().next(Seconds(engine.timeout_seconds));
}

void present(Engine& engine, u32 pid, bool attached, bool stopped) {
  engine.stub.prepare(pid, attached, stopped);
  if (stopped) return;
  engine.stub.announce();
  engine.stub.tick();
}

void close_target(Engine& engine) { engine.close_target(); }

void pause(Engine& engine, bool on) { engine.stub.said.paused = on; }

void request_service(Engine& engine) { engine.workspace.service_requested = true; }

void break_at_next_launch(Engine& engine, const string& kernel) {
  engine.workspace.launches.once = kernel;
  ++engine.workspace.launches.generation;
}

void catch_up(Engine& engine) {
  if (engine.control() != nullptr) engine.control()->catch_up();
}

void finish_inlined(Engine& engine, bool on) {
  if (engine.control() != nullptr) engine.control()->finish_inlined(on);
}

void refresh_source(Engine& engine, const string& path) {
  engine.workspace.publisher.refresh_source(path, engine.workspace.catalog);
}

std::pair<string, bool> shown(Engine& engine, bool on_gpu, bool interrupted) {
  static constexpr std::array kCauses = {"none",  "step",    "breakpoint", "launch", "exited",
                                         "fault", "failure", "killed",     "dump",   "write"};
  engine.stub.overtake_service();
  engine.workspace.publisher.retry();
  if (engine.control() != nullptr && !engine.stub.focus_runs()) {
    engine.control()->hold();
    engine.control()->shown();
  }
  if (!on_gpu) {
    if (engine.stub.said.cause == Stop::Cause::kFailure) engine.stub.take_cause();
    const bool unreported =
        interrupted && engine.control() != nullptr && engine.control()->has_hit();
    return {kCauses[0], engine.stub.hit_is_pending() || unreported};
  }
  return {kCauses.at(static_cast<size_t>(engine.stub.take_cause())), false};
}

std::optional<Fault> final_fault(Engine& engine) {
  if (engine.control() == nullptr) return {};
  engine.control()->hold();
  engine.stub.said.paused |= engine.control()->fault().has_value();  // The host is about to stop.
  return engine.control()->fault();
}

bool stop_waiting(Engine& engine) {
  return control(engine).stop_waiting() || engine.stub.waits_for_gdb();
}

void select(Engine& engine, std::optional<LaneId> lane) {
  engine.stub.before_focus_moves();
  lane ? engine.target().select(*lane) : engine.target().select_fault();
}

Work work(Engine& engine, bool for_focus) {
  Workspace& workspace = engine.workspace;
  Work work;
  if (!for_focus || !engine.has_target() || !engine.target().focus_has_symbols()) {
    workspace.service_requested = false;
    for (auto& [module, sources] : workspace.publisher.pending(workspace.catalog))
      work.pending[module] = std::move(sources);
    work.files = workspace.publisher.take_files();
  }
  work.launch_mark = std::exchange(workspace.launch_mark, {});
  work.write_mark = std::exchange(workspace.write_mark, {});
  work.warnings = std::exchange(workspace.warnings, {});
  work.log = std::exchange(workspace.log, {});
  return work;
}

string publish(Engine& engine, u32 module, const string& path,
               const std::map<string, string>& sources) {
  return engine.workspace.publisher.publish(engine.workspace.catalog, module, path, sources);
}

void write_dump(Engine& engine, const string& path) {
  engine.target().stopped();
  engine.target().live().write_dump(path);
}

}  // namespace cudaext::requests
