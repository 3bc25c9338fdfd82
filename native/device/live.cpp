#include "device/live.h"

#include "device/bulk_state.h"
#include "sass/instruction.h"

// Run control and warp state. Registers and memory are in live_access.cpp.

namespace cudaext {
namespace {

Dim3 dim(CuDim3 value) { return {value.x, value.y, value.z}; }

DeviceInfo describe(const DebugApi& api, u32 index) {
  std::array<char, 256> name{};
  std::array<char, 256> architecture{};
  const auto sms = api.query<u32>(API(getNumSMs), index);
  const auto warps = api.query<u32>(API(getNumWarps), index);
  api.invoke(API(getDeviceName), index, name.data(), name.size() - 1);
  api.invoke(API(getSmType), index, architecture.data(), architecture.size() - 1);
  return {index, name.data(), architecture.data(), sms, warps};
}

/// Success, or a refusal that only means "not this way".
bool moved_warps(const char* what, CUDBGResult result) {
  if (result == CUDBG_ERROR_WARP_RESUME_NOT_POSSIBLE) return false;
  DebugApi::check(what, result);
  return true;
}

}  // namespace

LiveDevice::LiveDevice(Driver& driver, const ProcessMemory& host)
    : driver_(driver), api_(driver.api()), host_(host) {
  const auto count = api_.query<u32>(API(getNumDevices));
  for (u32 index = 0; index < count; ++index) {
    try {
      devices_.push_back(describe(api_, index));
    } catch (const DriverError& error) {
      if (error.code != CUDBG_ERROR_INVALID_DEVICE) throw;
      withheld_.push_back(index);
    }
  }
  announce_launches(false);
  CUDBGCapabilityFlags supported{};
  sends_suspensions_ =
      api_.attempt(API(getSupportedDebuggerCapabilities), &supported) == CUDBG_SUCCESS &&
      (supported & CUDBG_DEBUGGER_CAPABILITY_SUSPEND_EVENTS) != 0;
}

LiveDevice::Events LiveDevice::take_events() {
  Events events;
  for (const auto queue : {CUDBG_EVENT_QUEUE_TYPE_ASYNC, CUDBG_EVENT_QUEUE_TYPE_SYNC}) {
    CUDBGEvent event{};
    CUDBGResult result = CUDBG_SUCCESS;
    while ((result = api_.attempt(API(getNextEvent), queue, &event)) == CUDBG_SUCCESS &&
           event.kind != CUDBG_EVENT_INVALID) {
      trace("event", std::to_string(event.kind));
      events.list.push_back(event);
      events.synchronous = queue == CUDBG_EVENT_QUEUE_TYPE_SYNC;
    }
    if (result != CUDBG_ERROR_NO_EVENT_AVAILABLE) DebugApi::check("getNextEvent", result);
  }
  return events;
}

void LiveDevice::acknowledge() { api_.invoke(API(acknowledgeSyncEvents)); }

void LiveDevice::add_context(ContextInfo context) {
  contexts_.push_back(context);
  if (std::exchange(suspended_, false)) suspend();
}

void LiveDevice::remove_context(u64 context) {
  std::erase_if(contexts_, [&](const ContextInfo& known) { return known.id == context; });
  warps_.reset();
}

Bytes LiveDevice::image(u32 device, u64 handle, u64 size) {
  Bytes image(size);
  api_.invoke(API(getElfImageByHandle), device, handle, CUDBG_ELF_IMAGE_TYPE_RELOCATED,
              image.data(), size);
  return image;
}

std::vector<CUDBGLoadedFunctionInfo> LiveDevice::loaded_functions(u32 device, u64 handle, u32 from,
                                                                  u32 to) {
  if (to <= from) return {};
  std::vector<CUDBGLoadedFunctionInfo> list(to - from);
  api_.invoke(API(getLoadedFunctionInfo), device, handle, list.data(), from, to - from);
  return list;
}

void LiveDevice::announce_launches(bool on) {
  if (std::exchange(announcing_, on) == on) return;
  const CUDBGResult result =
      api_.attempt(API(setKernelLaunchNotificationMode),
                   on ? CUDBG_KNL_LAUNCH_NOTIFY_EVENT : CUDBG_KNL_LAUNCH_NOTIFY_DEFER);
  if (announces_reliably()) DebugApi::check("setKernelLaunchNotificationMode", result);
}

void LiveDevice::connect() {
  if (driver_.end_rehearsal()) announce_launches(std::exchange(announcing_, true));
}

std::vector<u32> LiveDevice::busy_devices() const {
  std::vector<u32> result;
  for (const DeviceInfo& device : devices_) {
    if (std::ranges::count(contexts_, device.index, &ContextInfo::device) != 0) {
      result.push_back(device.index);
    }
  }
  return result;
}

void LiveDevice::note_suspension(bool faulted) {
  set_grip(std::max(grip_, Grip::kHeld));
  all_held_ = true;
  fault_signalled_ |= faulted;
}

void LiveDevice::suspend() {
  if (suspended_) return;
  set_grip(std::max(grip_, Grip::kHeld));
  for (const u32 device : busy_devices()) {
    if (held_.contains(device)) continue;
    const CUDBGResult result = api_.attempt(API(suspendDevice), device);
    if (result != CUDBG_ERROR_SUSPENDED_DEVICE) DebugApi::check("suspendDevice", result);
    held_.insert(device);
  }
  suspended_ = true;
  warps_.reset();
}

void LiveDevice::resume() {
  if (suspended_) resume_held();
  if (planted_.empty() && !all_held_) set_grip(Grip::kNone);
}

void LiveDevice::set_grip(Grip grip) {
  if (std::exchange(grip_, grip) != grip) tell_grip_(grip);
}

// A device that the driver fails to resume stays held, for another try.
void LiveDevice::resume_held() {
  warps_.reset();
  parked_.clear();
  last_seen_.clear();
  detoured_.clear();
  trapped_.clear();
  grids_.clear();  // Graph replays use grid ids again.
  fault_signalled_ = false;
  if (std::exchange(all_held_, false)) {
    for (const DeviceInfo& device : devices_) held_.insert(device.index);
  }
  const std::vector<u32> busy = busy_devices();
  for (; !held_.empty(); held_.erase(held_.begin())) {
    const u32 device = *held_.begin();
    const CUDBGResult result = api_.attempt(API(resumeDevice), device);
    if (result != CUDBG_ERROR_RUNNING_DEVICE && std::ranges::count(busy, device) != 0) {
      DebugApi::check("resumeDevice", result);
    }
  }
  suspended_ = false;
}

bool LiveDevice::step(LaneId lane) {
  parked_.insert(lane.warp);
  last_seen_.erase(lane.warp);
  warps_.reset();
  const auto [device, sm, slot] = lane.warp;
  u64 stepped = 0;
  // Without the flag the driver waits for diverged lanes to arrive, however long they take.
  return moved_warps("singleStepWarp",
                     api_.attempt(API(singleStepWarp), device, sm, slot, ~0U, 1,
                                  CUDBG_SINGLE_STEP_FLAGS_NO_STEP_OVER_WARP_BARRIERS, &stepped));
}

bool LiveDevice::run_until(WarpId sm, u64 slots, u64 address) {
  for (const u32 slot : bits_of(slots)) {
    parked_.erase({sm.device, sm.sm, slot});
    last_seen_.erase({sm.device, sm.sm, slot});
  }
  warps_.reset();
  return moved_warps("resumeWarpsUntilPC",
                     api_.attempt(API(resumeWarpsUntilPC), sm.device, sm.sm, slots, address));
}

std::map<LiveDevice::Site, std::string> LiveDevice::set_breakpoints(const std::set<Site>& wanted) {
  std::map<Site, std::string> refused;
  for (auto site = planted_.begin(); site != planted_.end();) {
    if (wanted.contains(*site)) {
      ++site;
      continue;
    }
    api_.invoke(API(unsetBreakpoint), site->first, site->second);
    site = planted_.erase(site);
  }
  for (const Site& site : wanted) {
    if (planted_.contains(site)) continue;
    if (site.second % sass::kSize != 0) {  // The driver would take it, and spoil two instructions.
      refused[site] = "GPU instructions start at multiples of 16";
      continue;
    }
    set_grip(Grip::kPlanted);
    const CUDBGResult result = api_.attempt(API(setBreakpoint), site.first, site.second);
    if (result == CUDBG_SUCCESS) {
      planted_.insert(site);
    } else {
      refused[site] = std::string("the CUDA driver refused it (") + cudbgGetErrorString(result) +
                      "); \"run\" tries again";
    }
  }
  return refused;
}

const std::vector<Warp>& LiveDevice::warps() {
  if (warps_) return *warps_;
  std::vector<Warp> all;
  for (const u32 index : busy_devices()) {
    const auto sizes = api_.query<CUDBGDeviceInfoSizes>(API(getDeviceInfoSizes), index);
    Bytes reply(sizes.requiredBufferSize);
    const auto used = api_.query<u32>(API(getDeviceInfo), index, CUDBG_RESPONSE_TYPE_FULL,
                                      reply.data(), reply.size());
    reply.resize(std::min<size_t>(used, reply.size()));
    decode_bulk_state(
        reply, sizes, *std::ranges::find(devices_, index, &DeviceInfo::index),
        [&](i64 id) { return grid(index, id).block_size; }, all);
  }
  for (Warp& each : all) {
    // Before driver 575, these replies do not say which lanes are in the driver's code.
    if (each.exception == CUDBG_EXCEPTION_WARP_ASSERT && each.in_syscall == 0)
      each.in_syscall = warp(each.id).value_or(each).in_syscall;
    hide_detours(each);
    remember_parked(each);
  }
  add_unreported(all);
  sort_in_launch_order(all);
  return warps_.emplace(std::move(all));
}

// Although asked for everything, the driver leaves out the warps that have not moved since its
// last answer.
void LiveDevice::add_unreported(std::vector<Warp>& all) {
  std::set<WarpId> reported;
  for (const Warp& warp : all) {
    reported.insert(warp.id);
    last_seen_[warp.id] = warp;
  }
  for (const u32 index : busy_devices()) {
    const DeviceInfo& info = *std::ranges::find(devices_, index, &DeviceInfo::index);
    for (u32 sm = 0; sm < info.sms; ++sm) {
      for (const u32 slot : bits_of(api_.query<u64>(API(readValidWarps), index, sm))) {
        const WarpId id{info.index, sm, slot};
        if (reported.contains(id)) continue;
        const auto known = last_seen_.find(id);
        const std::optional<Warp> found = known != last_seen_.end() ? known->second : warp(id);
        if (found) all.push_back(last_seen_[id] = *found);
      }
    }
  }
}

std::optional<Warp> LiveDevice::warp(WarpId id) {
  if (!held_.contains(id.device)) return {};
  // Only the bulk reply says enough of an assertion to find its call.
  const auto seen = last_seen_.find(id);
  if (seen != last_seen_.end() && seen->second.exception == CUDBG_EXCEPTION_WARP_ASSERT)
    return seen->second;
  if ((api_.query<u64>(API(readValidWarps), id.device, id.sm) >> id.slot & 1) == 0) return {};
  const auto broken = api_.query<u64>(API(readBrokenWarps), id.device, id.sm);
  const auto state = api_.query<CUDBGWarpState>(API(readWarpState), id.device, id.sm, id.slot);
  if (state.validLanes == 0) return {};
  Warp warp;
  warp.id = id;
  warp.grid = static_cast<i64>(state.gridId);
  warp.block = dim(state.blockIdx);
  warp.valid = state.validLanes;
  warp.active = state.activeLanes;
  warp.in_syscall = state.inSyscallLanes;
  warp.broken = (broken >> id.slot & 1) != 0;
  if (state.errorPCValid != 0) warp.error_pc = u64{state.errorPC};
  const Dim3 shape = grid(id.device, warp.grid).block_size;
  for (const u32 lane : bits_of(warp.valid)) {
    warp.pc[lane] = state.lane[lane].virtualPC;
    warp.first_thread = shape.flatten(dim(state.lane[lane].threadIdx)) - lane;
    if (state.lane[lane].exception != 0) warp.exception = state.lane[lane].exception;
  }
  hide_detours(warp);
  remember_parked(warp);
  return warp;
}

void LiveDevice::remember_parked(Warp& warp) {
  if (warp.broken) parked_.insert(warp.id);
  warp.broken = parked_.contains(warp.id);
}

Grid LiveDevice::grid(u32 device, i64 id) {
  if (const auto known = grids_.find({device, id}); known != grids_.end()) return known->second;
  const auto info = api_.query<CUDBGGridInfo>(API(getGridInfo), device, static_cast<u64>(id));
  Grid grid{
      device,  id, info.functionEntry, dim(info.gridDim), dim(info.blockDim), dim(info.clusterDim),
      info.tid};
  if (info.origin == CUDBG_KNL_ORIGIN_GPU) grid.parent = static_cast<i64>(info.parentGridId);
  read_windows(grid);
  return grids_[{device, id}] = grid;
}

// The API does not tell where the generic windows are, but compiled code finds them in constant
// bank 0. Where its layout is not known, the view invents windows.
void LiveDevice::read_windows(Grid& grid) {
  const arch::DriverBank* layout = arch::driver_bank(
      arch::number(std::ranges::find(devices_, grid.device, &DeviceInfo::index)->architecture));
  if (layout == nullptr) return;
  const std::optional<Range> bank = if_known([&] { return constant_bank(grid, 0); });
  const auto window = [&](std::optional<u32> offset) -> u64 {
    if (!offset || !bank) return 0;
    const u64 base = if_known([&] {
                       return read_value<u64>({}, Space::kGlobal, bank->low + *offset);
                     }).value_or(0);
    return base % Grid::kWindowSize == 0 ? base : 0;
  };
  grid.local_window = window(layout->local_window);
  grid.shared_window = window(layout->shared_window);
  if (grid.local_window == grid.shared_window) grid.local_window = grid.shared_window = 0;
}

std::vector<SmFault> LiveDevice::faults() {
  std::vector<SmFault> result;
  for (const DeviceInfo& info : devices_) {
    if (!held_.contains(info.index)) continue;
    std::vector<u64> mask((info.sms + 63) / 64);
    api_.invoke(API(readDeviceExceptionState), info.index, mask.data(), mask.size());
    for (u32 sm = 0; sm < info.sms; ++sm) {
      if ((mask[sm / 64] >> sm % 64 & 1) == 0) continue;
      CUDBGException_t exception = CUDBG_EXCEPTION_NONE;
      u64 pc = 0;
      bool has_pc = false;
      api_.invoke(API(readSmException), info.index, sm, &exception, &pc, &has_pc);
      if (exception == CUDBG_EXCEPTION_NONE) continue;
      if (const auto moved = overlay_.find({info.index, pc}); moved != overlay_.end())
        pc = moved->second.pc;
      result.push_back({info.index, sm, exception, has_pc ? std::optional(pc) : std::nullopt});
    }
  }
  return result;
}

void LiveDevice::write_dump(const std::string& path) {
  const CUDBGResult result =
      api_.attempt(API(generateCoredump), path.c_str(), CUDBG_COREDUMP_DEFAULT_FLAGS);
  warps_.reset();
  if (result != CUDBG_SUCCESS) {
    throw AccessFailed(std::string("the CUDA driver could not write the dump (") +
                       cudbgGetErrorString(result) + "); check the free space");
  }
  if (!overlay_.empty()) hide_detours_in(path);
}

}  // namespace cudaext
