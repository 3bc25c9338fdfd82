// Events, and the comings and goings of the debugger.

#include "gpu/gpu.h"

#include <utility>

namespace fake {

bool Gpu::advance() {
  deliver();
  const auto suspended = [this] { return std::ranges::any_of(devices, &Device::suspended); };
  if (debugger != nullptr && debugger->detaching && script_.empty() && !suspended()) {
    if (debugger->awaits_detach) post({CUDBG_EVENT_DETACH_COMPLETE});
    release();
  }
  if (motion) continue_motion();
  bool busy = motion.has_value();
  for (Device& device : devices) busy |= !device.suspended && run(device);
  deliver();  // A stop's event, if there has been one.
  answer_waiting();
  return busy;
}

void Gpu::answer_waiting() {
  waiting.remove_if([this](const Call& call) {
    const auto context = contexts.find(call[0]);
    if (context == contexts.end()) {
      call.reply(kInvalidContext);
      return true;
    }
    for (const Grid& grid : devices[context->second.device].grids) {
      const bool related = call[1] == 0 || grid.launch.stream == 0 || grid.launch.stream == call[1];
      if (grid.module->context == call[0] && related) return false;
    }
    call.reply(context->second.error, 0, std::exchange(output, {}));
    return true;
  });
}

void Gpu::announce(u64 context, const CUDBGEvent& event) {
  if (is_debugged(devices[contexts.at(context).device])) script_.push_back({event});
}

void Gpu::then(std::function<void()> action) { script_.push_back({{}, std::move(action)}); }

void Gpu::post(const CUDBGEvent& event) const {
  if (debugger == nullptr) return;
  debugger->async_events.push_back(event);
  debugger->notify();
}

void Gpu::deliver() {
  while (!script_.empty() && script_.front().action) {
    const auto action = std::move(script_.front().action);
    script_.pop_front();
    action();
  }
  if (script_.empty() || delivery_ != Delivery::kUnsent) return;
  delivery_ = Delivery::kSent;
  debugger->notify();
}

std::optional<CUDBGEvent> Gpu::take_event() {
  if (delivery_ != Delivery::kSent) return {};
  delivery_ = Delivery::kRead;
  return script_.front().event;
}

void Gpu::acknowledge() {
  if (delivery_ != Delivery::kRead) return;
  delivery_ = Delivery::kUnsent;
  script_.pop_front();
}

void Gpu::announce_context(u64 id, CUDBGEventKind kind) {
  CUDBGEvent event{kind};
  event.cases.contextCreate = {contexts.at(id).device, contexts.at(id).tid,
                               id};  // Also contextDestroy.
  announce(id, event);
}

void Gpu::announce_module(const Module& module, CUDBGEventKind kind) {
  CUDBGEvent event{kind};
  // elfImageUnloaded is a prefix of this.
  event.cases.elfImageLoaded = {contexts.at(module.context).device,
                                module.context,
                                module.handle,
                                module.image.size(),
                                module.handle,
                                0};
  announce(module.context, event);
}

void Gpu::announce_functions(const Module& module) {
  CUDBGEvent event{CUDBG_EVENT_FUNCTIONS_LOADED};
  event.cases.functionsLoaded = {contexts.at(module.context).device,
                                 static_cast<u32>(module.lazily_loaded.size()), module.context,
                                 module.handle};
  announce(module.context, event);
}

void Gpu::adopt(Debugger& client) {
  debugger = &client;
  orphaned_ = false;
  for (const auto& [id, context] : contexts) announce_context(id, CUDBG_EVENT_CTX_CREATE);
  for (const auto& [handle, module] : modules) {
    announce_module(*module, CUDBG_EVENT_ELF_IMAGE_LOADED);
    if (!module->lazily_loaded.empty()) announce_functions(*module);
  }
  if (std::exchange(attaching, false)) then([this] { post({CUDBG_EVENT_ATTACH_COMPLETE}); });
}

void Gpu::lose_debugger() {
  debugger = nullptr;
  orphaned_ = true;
  client_pid = 0;
  if (motion) std::exchange(motion, {})->call.reply(CUDBG_ERROR_UNINITIALIZED);
  std::erase_if(script_, [](const Pending& pending) { return !pending.action; });
  delivery_ = Delivery::kUnsent;
}

void Gpu::release() {
  lose_debugger();
  orphaned_ = false;
  for (const auto& [handle, module] : modules) {
    for (auto& [section, function] : module->functions) {
      for (Instruction& instruction : function.code) instruction.breakpoint = false;
    }
  }
  for (Device& device : devices) resume(device);
}

void resume(Device& device) {
  device.suspended = false;
  for (Sm& sm : device.sms) {
    sm.fault = {};
    for (const u32 slot : Bits{sm.valid()}) {
      sm.warps[slot]->broken = sm.warps[slot]->reported = false;
      sm.warps[slot]->fault = {};
      sm.warps[slot]->in_syscall = 0;
    }
  }
}

bool Gpu::in_use(const Device& device) const {
  return std::ranges::any_of(
      contexts, [&](const auto& entry) { return &devices[entry.second.device] == &device; });
}

void Gpu::report_stop(Device& device) {
  CUDBGEvent event{CUDBG_EVENT_ALL_DEVICES_SUSPENDED};
  u64 broken = 0, faulted = 0;
  const u64 self = u64{1} << (&device - devices.data());
  for (Sm& sm : device.sms) {
    halt(sm);
    if (sm.broken() != 0) broken = self;
    if (sm.fault) faulted = self;
  }
  event.cases.allDevicesSuspended = {broken, faulted};
  for (Device& other : devices) other.suspended |= is_debugged(other) || orphaned_;
  if (debugger != nullptr) script_.push_back({event});
}

}  // namespace fake
