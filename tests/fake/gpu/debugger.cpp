// The debugger's requests for events, descriptions and run control. Each has the name and the
// scalar arguments of its API entry; what the entry returns through pointers is the reply's data.

#include "gpu/gpu.h"

namespace fake {

Device& device_of(Gpu& gpu, const Call& call) {
  require(call[0] < gpu.devices.size(), CUDBG_ERROR_INVALID_DEVICE);
  return gpu.devices[call[0]];
}

Instruction& instruction_at(Gpu& gpu, u64 device, u64 address) {
  for (const auto& [handle, module] : gpu.modules) {
    if (gpu.contexts.at(module->context).device != device) continue;
    for (auto& [section, function] : module->functions) {
      if (function.loaded && function.contains(address) && !function.in_gap(address))
        return function.code[(address - function.address) / kInstructionSize];
    }
  }
  throw Refusal{CUDBG_ERROR_INVALID_ADDRESS};
}

namespace {

template <typename T>
void give(const Call& call, const T& value) {
  call.reply(CUDBG_SUCCESS, 0, bytes_of(value));
}

template <u32 kValue>
void give_constant(Debugger& debugger, const Call& call) {
  device_of(*debugger.gpu, call);
  give(call, kValue);
}

void count_devices(Debugger& debugger, const Call& call) {
  give<u32>(call, debugger.gpu->devices.size());
}

void device_name(Debugger& debugger, const Call& call) {
  device_of(*debugger.gpu, call);
  give(call, "Fake H100");
}

void sm_type(Debugger& debugger, const Call& call) {
  device_of(*debugger.gpu, call);
  give(call, "sm_90");
}

void next_event(Debugger& debugger, const Call& call) {
  std::optional<CUDBGEvent> event;
  if (call[0] == CUDBG_EVENT_QUEUE_TYPE_SYNC) {
    event = debugger.gpu->take_event();
  } else if (!debugger.async_events.empty()) {
    event = debugger.async_events.front();
    debugger.async_events.pop_front();
  }
  require(event.has_value(), CUDBG_ERROR_NO_EVENT_AVAILABLE);
  give(call, *event);
}

void acknowledge(Debugger& debugger, const Call& call) {
  debugger.gpu->acknowledge();
  call.reply();
}

void set_launch_mode(Debugger& debugger, const Call& call) {
  debugger.announce_launches = call[0] == CUDBG_KNL_LAUNCH_NOTIFY_EVENT;
  call.reply();
}

template <bool Debugger::*kFlag, bool kValue>
void set_flag(Debugger& debugger, const Call& call) {
  debugger.*kFlag = kValue;
  call.reply();
}

void request_cleanup(Debugger& debugger, const Call& call) {
  debugger.detaching = true;
  debugger.awaits_detach = (call[0] & 1) != 0;
  call.reply();
}

const Module& module_of(Debugger& debugger, const Call& call) {
  require(debugger.gpu->modules.contains(call[1]), CUDBG_ERROR_INVALID_MODULE);
  return *debugger.gpu->modules[call[1]];
}

void image(Debugger& debugger, const Call& call) {
  require(call[2] == CUDBG_ELF_IMAGE_TYPE_RELOCATED, CUDBG_ERROR_NOT_SUPPORTED);
  call.reply(CUDBG_SUCCESS, 0, module_of(debugger, call).image);
}

void loaded_functions(Debugger& debugger, const Call& call) {
  const auto& all = module_of(debugger, call).lazily_loaded;
  require(call[2] + call[3] <= all.size(), CUDBG_ERROR_INVALID_ARGS);
  std::string list;
  for (u64 index = 0; index < call[3]; ++index) list += bytes_of(all[call[2] + index]);
  call.reply(CUDBG_SUCCESS, 0, list);
}

const Grid& grid_of(Debugger& debugger, const Call& call) {
  const auto& grids = device_of(*debugger.gpu, call).grids;
  const auto grid = std::ranges::find(grids, call[1], &Grid::id);
  require(grid != grids.end(), CUDBG_ERROR_INVALID_GRID);
  return *grid;
}

void grid_info(Debugger& debugger, const Call& call) {
  const Grid& grid = grid_of(debugger, call);
  give(call, CUDBGGridInfo{static_cast<u32>(call[0]), grid.id, grid.tid, grid.module->context,
                           grid.module->handle, grid.launch.function, grid.kernel->address,
                           api_dim(grid.launch.grid), api_dim(grid.launch.block),
                           CUDBG_KNL_TYPE_APPLICATION});
}

void bank_address(Debugger& debugger, const Call& call) {
  const Bank bank = grid_of(debugger, call).bank(call[2]);
  require(bank.address != 0, CUDBG_ERROR_MISSING_DATA);
  call.reply(CUDBG_SUCCESS, bank.size, bytes_of(bank.address));
}

void launch_stack(Debugger& debugger, const Call& call) {
  const Launch& launch = grid_of(debugger, call).launch;
  call.reply(CUDBG_SUCCESS, launch.depth,
             bytes_of(launch.stack).substr(0, launch.depth * sizeof(u64)));
}

template <bool kSet>
void set_breakpoint(Debugger& debugger, const Call& call) {
  require(call[1] % kInstructionSize == 0, CUDBG_ERROR_INVALID_ADDRESS);
  instruction_at(*debugger.gpu, call[0], call[1]).breakpoint = kSet;
  // Only now does the GPU see code that a kernel has written.
  for (const auto& [handle, module] : debugger.gpu->modules) {
    for (auto& [section, function] : module->functions) {
      if (function.contains(call[1])) function.restore(debugger.gpu->memory, call[1]);
      if (function.loaded) function.refetch(debugger.gpu->memory);
    }
  }
  call.reply();
}

void suspend_device(Debugger& debugger, const Call& call) {
  Device& device = device_of(*debugger.gpu, call);
  require(!device.suspended, CUDBG_ERROR_SUSPENDED_DEVICE);
  device.suspended = true;
  for (Sm& sm : device.sms) halt(sm);
  call.reply();
}

void resume_device(Debugger& debugger, const Call& call) {
  Device& device = device_of(*debugger.gpu, call);
  require(device.suspended, CUDBG_ERROR_RUNNING_DEVICE);
  resume(device);
  call.reply();
}

void start(Gpu& gpu, Motion motion) {
  require(!gpu.motion, CUDBG_ERROR_RUNNING_DEVICE);
  for (const u32 slot : Bits{motion.sm->valid()}) motion.sm->warps[slot]->broken = false;
  for (const u32 slot : Bits{motion.slots}) {
    Warp& warp = *motion.sm->warps[slot];
    warp.fault = {};
    warp.in_syscall = 0;
    warp.unchecked = false;
  }
  motion.moved = motion.slots;
  gpu.motion = std::move(motion);
}

void step(Debugger& debugger, const Call& call) {
  Gpu& gpu = *debugger.gpu;
  start(gpu, {call, &stopped_sm(gpu, call), u64{1} << stopped_warp(gpu, call).slot, {}, call[4]});
}

void run_until(Debugger& debugger, const Call& call) {
  Sm& sm = stopped_sm(*debugger.gpu, call);
  const u64 slots = call[2], target = call[3];
  require(slots != 0 && (slots & ~sm.valid()) == 0, CUDBG_ERROR_INVALID_WARP_MASK);
  instruction_at(*debugger.gpu, call[0], target);
  const u64 stuck = sm.slots_where([&](const Warp& warp) { return warp.blocked(); });
  require((slots & stuck) == 0, CUDBG_ERROR_WARP_RESUME_NOT_POSSIBLE);
  const u64 moving = slots & ~sm.slots_where([&](const Warp& warp) { return warp.pc == target; });
  if (moving == 0) return call.reply();
  start(*debugger.gpu, {call, &sm, moving, target});
}

}  // namespace

void serve_debugger(Debugger& debugger, const Call& call) {
  static const std::map<std::string_view, void (*)(Debugger&, const Call&)> global_handlers = {
      {"getNumDevices", count_devices},
      {"getNextEvent", next_event},
      {"acknowledgeSyncEvents", acknowledge},
      {"setKernelLaunchNotificationMode", set_launch_mode},
      {"initializeAttachStub", set_flag<&Debugger::stub_ready, true>},
      {"clearAttachState", set_flag<&Debugger::stub_ready, false>},
      {"requestCleanupOnDetach", request_cleanup}};
  static const decltype(global_handlers) device_handlers = {
      {"getNumSMs", give_constant<kSms>},
      {"getNumWarps", give_constant<kWarpsPerSm>},
      {"getNumUniformRegisters", give_constant<kZeroUniform>},
      {"getDeviceName", device_name},
      {"getSmType", sm_type},
      {"getElfImageByHandle", image},
      {"getLoadedFunctionInfo", loaded_functions},
      {"getGridInfo", grid_info},
      {"getConstBankAddress", bank_address},
      {"readCPUCallStack", launch_stack},
      {"setBreakpoint", set_breakpoint<true>},
      {"unsetBreakpoint", set_breakpoint<false>},
      {"suspendDevice", suspend_device},
      {"resumeDevice", resume_device},
      {"singleStepWarp", step},
      {"resumeWarpsUntilPC", run_until}};
  const std::string_view name = call.request.name.data();
  if (global_handlers.contains(name)) return global_handlers.at(name)(debugger, call);
  // The entries for global memory name no device, and pass a number that none has.
  require(debugger.withheld != call[0], CUDBG_ERROR_INVALID_DEVICE);
  if (device_handlers.contains(name)) return device_handlers.at(name)(debugger, call);
  serve_inspection(*debugger.gpu, call);
}

}  // namespace fake
