#include "control/target.h"

namespace cudaext {
namespace {

void retire_all(Workspace& workspace) {
  workspace.catalog.retire([](const Module&) { return true; });
  workspace.publisher.reset();
}

}  // namespace

Target::Target(Workspace& workspace, Descriptor dump) try : workspace_(workspace) {
  auto contents = std::make_unique<Dump>(std::move(dump));
  workspace.catalog = {};
  for (std::string& complaint : contents->add_modules(workspace.catalog)) {
    workspace.warnings.push_back(std::move(complaint));
  }
  device_ = std::move(contents);
  program_ = std::make_unique<Program>(*device_, workspace.catalog);
  focus_ = std::make_unique<Focus>(*program_);
  dump_fault_ = find_fault(*program_, [](const Warp&) { return false; });
  const std::vector<Warp>& warps = device_->warps();
  if (dump_fault_) {
    focus_->select(*dump_fault_);
  } else if (!warps.empty()) {
    const auto broken = std::ranges::find_if(warps, &Warp::broken);
    const Warp& first = broken != warps.end() ? *broken : warps.front();
    focus_->select(LaneId{first.id, first.leader()});
  }
  if (LaneView* view = focus_->view()) workspace.require_symbols(view->stack());
} catch (const Error&) {
  retire_all(workspace);
}

Target::Target(Workspace& workspace, std::unique_ptr<Driver> driver, const ProcessMemory& host,
               bool attaching)
    : workspace_(workspace),
      host_(&host),
      driver_(std::move(driver)),
      device_(std::make_unique<LiveDevice>(*driver_, host)),
      program_(std::make_unique<Program>(*device_, workspace.catalog)),
      focus_(std::make_unique<Focus>(*program_)),
      control_(std::make_unique<RunControl>(live(), *program_, *focus_, workspace, attaching)) {
  workspace.catalog = {};
  workspace.breakpoints.forget_history();
  live().on_grip(workspace.on_grip);
  for (const u32 device : live().withheld()) {
    workspace.warnings.push_back("GPU " + std::to_string(device) + " " + driver_->warning() +
                                 ". Its kernels run, but cannot be debugged.");
  }
  if (live().withheld().empty() && !driver_->warning().empty()) {
    workspace.warnings.push_back("A GPU " + driver_->warning() + ".");
  }
}

Target::~Target() {
  if (!tried_to_let_go_) let_go();  // First, since detours are found by their modules.
  retire_all(workspace_);
  workspace_.breakpoints.release();
}

bool Target::let_go() {
  tried_to_let_go_ = true;
  if (!control_ || !host_->lives()) return true;
  if (control_->hides_fault()) return false;
  try {
    if (live().grip() != Grip::kNone) live().suspend();
    if (live().suspended()) control_->detours().remove_all();
    live().set_breakpoints({});
    live().acknowledge();
    live().resume();
  } catch (const Error&) {
    return !host_->lives();
  }
  return true;
}

Program& Target::stopped() {
  if (control_) {
    control_->hold();
    control_->settle();
  }
  return *program_;
}

void Target::select(LaneId lane) {
  stopped();
  focus_->select(lane);
  workspace_.require_symbols(focus_->view()->stack());
  if (control_) control_->shown();
}

void Target::select_fault() {
  const std::optional<Fault> found = fault();
  if (!found) throw Unavailable("There is no GPU fault.");
  focus_->select(*found);
  if (LaneView* view = focus_->view()) workspace_.require_symbols(view->stack());
  if (control_) control_->shown();
}

std::optional<Fault> Target::fault() { return control_ ? control_->fault() : dump_fault_; }

bool Target::focus_has_symbols() {
  LaneView* view = focus_->view();
  if (view == nullptr) return false;
  for (size_t frame = 0; frame < view->stack().pcs().size(); ++frame) {
    const CodePlace place = view->stack().place(frame);
    if (place && !workspace_.publisher.has_shown(place)) return false;
  }
  return true;
}

LiveDevice& Target::live() {
  if (!driver_) throw Unavailable("That needs a running program; this is a GPU core dump.");
  return static_cast<LiveDevice&>(*device_);
}

}  // namespace cudaext
