#include "control/events.h"

#include <malloc.h>

namespace cudaext {

void EventPump::pump() {
  if (Driver::take_notification()) {
    const LiveDevice::Events events = device_.take_events();
    queue_.insert(queue_.end(), events.list.begin(), events.list.end());
    awaited_ |= events.synchronous;
    // A driver that cannot send suspension events tells of a stop by the notification alone.
    if (events.list.empty() && !device_.sends_suspensions()) {
      device_.note_suspension(false);
      hold_();
    }
  }
  while (!queue_.empty() && apply(queue_.front())) {
    queue_.pop_front();
    last_heard_ = Clock::now();
  }
}

void EventPump::acknowledge() {
  awaited_ = false;
  device_.acknowledge();
  // An image passes through several buffers of the driver's and ours, which malloc would keep.
  constexpr u64 kWorthReturning = 4 << 20;
  if (bytes_loaded_ < kWorthReturning) return;
  bytes_loaded_ = 0;
  malloc_trim(0);
}

bool EventPump::apply(const CUDBGEvent& event) {
  const auto& is = event.cases;
  switch (event.kind) {
    case CUDBG_EVENT_CTX_CREATE:
      device_.add_context({is.contextCreate.dev, is.contextCreate.context, is.contextCreate.tid});
      break;
    case CUDBG_EVENT_CTX_DESTROY:
      unload([&](const Module& module) {
        return module.origin().context == is.contextDestroy.context;
      });
      device_.remove_context(is.contextDestroy.context);
      break;
    case CUDBG_EVENT_ELF_IMAGE_LOADED:
      load_module(event);
      break;
    case CUDBG_EVENT_ELF_IMAGE_UNLOADED: {
      const Module* going =
          workspace_.catalog.find(is.elfImageUnloaded.dev, is.elfImageUnloaded.handle);
      // A fault in a warp that has exited raises no event. Look while its code is still known.
      if (going != nullptr && !going->origin().system && !going->loaded_sections().empty() &&
          hold_())
        return false;
      unload([&](const Module& module) { return &module == going; });
      break;
    }
    case CUDBG_EVENT_FUNCTIONS_LOADED:
      load_functions(is.functionsLoaded.dev, is.functionsLoaded.module, is.functionsLoaded.count);
      break;
    case CUDBG_EVENT_KERNEL_READY: {
      const auto& launch = is.kernelReady;
      const auto line =
          launches_.announce(launch.dev, static_cast<i64>(launch.gridId), launch.functionEntry,
                             {launch.gridDim.x, launch.gridDim.y, launch.gridDim.z},
                             {launch.blockDim.x, launch.blockDim.y, launch.blockDim.z},
                             launch.type == CUDBG_KNL_TYPE_SYSTEM);
      if (line) workspace_.log.push_back(*line);
      break;
    }
    case CUDBG_EVENT_ALL_DEVICES_SUSPENDED:
      device_.note_suspension(is.allDevicesSuspended.faultedDevicesMask != 0);
      hold_();
      break;
    case CUDBG_EVENT_ATTACH_COMPLETE:
      attach_complete = true;
      break;
    case CUDBG_EVENT_DETACH_COMPLETE:
      detach_complete = true;
      break;
    case CUDBG_EVENT_INTERNAL_ERROR:
      throw DriverError(std::string("the CUDA driver reports an internal error (") +
                            cudbgGetErrorString(is.internalError.errorType) + ")",
                        is.internalError.errorType);
    default:
      break;
  }
  return true;
}

void EventPump::load_module(const CUDBGEvent& event) {
  const auto loaded = event.cases.elfImageLoaded;
  bytes_loaded_ += loaded.size;
  const bool system = (loaded.properties & CUDBG_ELF_IMAGE_PROPERTIES_SYSTEM) != 0;
  try {
    workspace_.catalog.add({loaded.dev, loaded.context, loaded.handle, system},
                           [&device = device_, loaded] {
                             return device.image(loaded.dev, loaded.handle, loaded.size);
                           });
  } catch (const FormatError& error) {
    workspace_.warnings.push_back(std::string("A GPU module cannot be read: ") + error.what() +
                                  ". Breakpoints in it will not fire; try rebuilding it.");
  }
}

void EventPump::load_functions(u32 device, u64 handle, u32 count) {
  Module* module = workspace_.catalog.find(device, handle);
  if (module == nullptr) return;
  const u32 seen = std::exchange(functions_seen_[module->id()], count);  // The count is cumulative.
  for (const CUDBGLoadedFunctionInfo& function :
       device_.loaded_functions(device, handle, seen, count)) {
    workspace_.catalog.load_section(*module, function.sectionIndex, function.address);
  }
}

void EventPump::unload(const std::function<bool(const Module&)>& gone) {
  Catalog& catalog = workspace_.catalog;
  const auto goes = [&](LiveDevice::Site site) {
    const CodePlace place = catalog.place(site.first, site.second);
    return !place || gone(*place.module);
  };
  device_.forget_breakpoints(goes);
  device_.forget_detours(goes);
  catalog.retire(gone);
}

}  // namespace cudaext
