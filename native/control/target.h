#pragma once

#include "control/run_control.h"
#include "device/dump.h"

namespace cudaext {

/// What is being debugged: a core dump, or a process whose GPUs are live.
class Target {
 public:
  /// Opens a dump and focuses on its fault, or else on its first thread.
  Target(Workspace& workspace, Descriptor dump);
  /// Takes an initialised driver.
  Target(Workspace& workspace, std::unique_ptr<Driver> driver, const ProcessMemory& host,
         bool attaching);
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  ~Target();

  /// Leaves a process that lives on free to run, unless it has a fault or the driver refuses.
  /// Returns whether nothing holds it now.
  bool let_go();

  /// With the devices stopped, ready to be read.
  Program& stopped();
  Focus& focus() { return *focus_; }
  void select(LaneId lane);
  void select_fault();
  std::optional<Fault> fault();
  /// Whether gdb has been given every frame of the focus.
  bool focus_has_symbols();

  /// Null for a dump.
  RunControl* control() { return control_.get(); }
  /// These throw for a dump.
  LiveDevice& live();
  Driver& driver() { return live(), *driver_; }
  /// For what needs no stop.
  Device& device() { return *device_; }

 private:
  Workspace& workspace_;
  const ProcessMemory* host_ = nullptr;
  std::unique_ptr<Driver> driver_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Focus> focus_;
  std::unique_ptr<RunControl> control_;
  std::optional<Fault> dump_fault_;
  bool tried_to_let_go_ = false;
};

}  // namespace cudaext
