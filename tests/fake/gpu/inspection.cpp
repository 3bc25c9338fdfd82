// The debugger's requests for warp state, registers and memory. Arguments are device, SM, warp,
// lane, then an address or register and a size, whichever of them the API entry has. A write is
// its read, with data.

#include "gpu/gpu.h"

namespace fake {
namespace {

Device& stopped_device(Gpu& gpu, const Call& call) {
  Device& device = device_of(gpu, call);
  require(device.suspended, CUDBG_ERROR_RUNNING_DEVICE);
  return device;
}

}  // namespace

Sm& stopped_sm(Gpu& gpu, const Call& call) {
  Device& device = stopped_device(gpu, call);
  require(call[1] < kSms, CUDBG_ERROR_INVALID_SM);
  return device.sms[call[1]];
}

Warp& stopped_warp(Gpu& gpu, const Call& call) {
  Sm& sm = stopped_sm(gpu, call);
  require(call[2] < kWarpsPerSm && sm.warps[call[2]], CUDBG_ERROR_INVALID_WARP);
  return *sm.warps[call[2]];
}

namespace {

template <typename T>
void give(const Call& call, const T& value, u64 extra = 0) {
  call.reply(CUDBG_SUCCESS, extra, bytes_of(value));
}

u32 lane_of(const Warp& warp, const Call& call) {
  require(call[3] < kLanes && (warp.valid >> call[3] & 1) != 0, CUDBG_ERROR_INVALID_LANE);
  return call[3];
}

void valid_warps(Gpu& gpu, const Call& call) { give(call, stopped_sm(gpu, call).valid()); }
void broken_warps(Gpu& gpu, const Call& call) { give(call, stopped_sm(gpu, call).broken()); }

/// For an assertion in the kernel's own code, a real dump has this address, and not the call's.
u64 reported_pc(const Warp& warp, u32 lane) {
  const bool lost = (warp.in_syscall >> lane & 1) != 0 && warp.returns[lane].empty();
  return lost ? warp.grid().kernel->address + 2 * kInstructionSize : warp.lane_pc(lane);
}

void warp_state(Gpu& gpu, const Call& call) {
  const Warp& warp = stopped_warp(gpu, call);
  CUDBGWarpState state{
      warp.grid().id, warp.fault.pc.value_or(0), api_dim(warp.block->index), warp.valid,
      warp.active,    warp.fault.pc ? 1U : 0U};
  // Inferred from a session on a GPU: only the bulk reply tells of an assertion.
  const auto code = warp.in_syscall != 0 ? CUDBG_EXCEPTION_NONE : warp.fault.code;
  for (const u32 lane : Bits{warp.valid})
    state.lane[lane] = {reported_pc(warp, lane), api_dim(warp.thread(lane)), code};
  state.inSyscallLanes = warp.in_syscall;
  give(call, state);
}

void warp_resources(Gpu& gpu, const Call& call) {
  const Warp& warp = stopped_warp(gpu, call);
  give(call,
       CUDBGWarpResources{static_cast<u32>(warp.block->shared.size()), warp.grid().registers});
}

void bulk_sizes(Gpu& gpu, const Call& call) {
  constexpr u32 kPerWarp = 512;
  device_of(gpu, call);
  give(call, CUDBGDeviceInfoSizes{kSms * kWarpsPerSm * kPerWarp,
                                  sizeof(CUDBGDeviceInfo),
                                  {8, 8, 8},
                                  sizeof(CUDBGSMInfo),
                                  {8},
                                  sizeof(CUDBGWarpInfo),
                                  {4, 0, 4, 8, 12, 12, 12, 4},
                                  sizeof(CUDBGLaneInfo)});
}

std::string bulk_warp(const Warp& warp) {
  u32 flags = 0;
  std::string rest;
  const auto attribute = [&](u32 number, const auto& value) {
    flags |= 1U << number;
    rest += bytes_of(value);
  };
  if (warp.fault) attribute(CUDBG_WARP_ATTRIBUTE_EXCEPTION, warp.fault.code);
  if (warp.fault.pc) attribute(CUDBG_WARP_ATTRIBUTE_ERRORPC, *warp.fault.pc);
  if (warp.in_syscall != 0) attribute(CUDBG_WARP_ATTRIBUTE_IN_SYSCALL_LANES, warp.in_syscall);
  for (const u32 lane : Bits{warp.valid}) rest += bytes_of(reported_pc(warp, lane));
  return rest.insert(
      0, bytes_of(CUDBGWarpInfo{warp.grid().id, api_dim(warp.block->index), api_dim(warp.thread(0)),
                                warp.valid, warp.active, flags}));
}

u64 faulted_sms(const Device& device) {
  u64 mask = 0;
  for (u32 index = 0; index < kSms; ++index) mask |= device.sms[index].fault ? 1U << index : 0;
  return mask;
}

void bulk_state(Gpu& gpu, const Call& call) {
  const Device& device = stopped_device(gpu, call);
  u64 active = 0;
  std::string sms;
  for (u32 index = 0; index < kSms; ++index) {
    const Sm& sm = device.sms[index];
    if (sm.valid() == 0) continue;
    active |= 1U << index;
    sms += bytes_of(CUDBGSMInfo{sm.valid(), sm.broken(), 1 << CUDBG_SM_ATTRIBUTE_WARP_UPDATE_MASK});
    const u64 moved = sm.slots_where([](const Warp& warp) { return !warp.reported; });
    sms += bytes_of(moved);
    for (const u32 slot : Bits{moved}) {
      sms += bulk_warp(*sm.warps[slot]);
      sm.warps[slot]->reported = true;
    }
  }
  constexpr u32 kFlags =
      1 << CUDBG_DEVICE_ATTRIBUTE_SM_ACTIVE_MASK | 1 << CUDBG_DEVICE_ATTRIBUTE_SM_EXCEPTION_MASK;
  std::string out(bytes_of(CUDBGDeviceInfo{CUDBG_RESPONSE_TYPE_FULL, kFlags}));
  out.append(bytes_of(active)).append(bytes_of(faulted_sms(device))).append(sms);
  require(out.size() <= call[1], CUDBG_ERROR_BUFFER_TOO_SMALL);
  call.reply(CUDBG_SUCCESS, out.size(), out);
}

void exception_state(Gpu& gpu, const Call& call) {
  give(call, faulted_sms(stopped_device(gpu, call)));
}

void sm_exception(Gpu& gpu, const Call& call) {
  const Fault& fault = stopped_sm(gpu, call).fault;
  give(call, fault.code, fault.pc.value_or(0));
}

void return_addresses(Gpu& gpu, const Call& call) {
  const Warp& warp = stopped_warp(gpu, call);
  const auto& stack = warp.returns[lane_of(warp, call)];
  std::string innermost_first;
  for (const u64 address : stack) innermost_first.insert(0, bytes_of(address));
  call.reply(CUDBG_SUCCESS, stack.size(), innermost_first);
}

void transfer(const Call& call, void* place, u64 size) {
  require(place != nullptr, CUDBG_ERROR_INVALID_MEMORY_ACCESS);
  call.data.copy(static_cast<char*>(place), size);
  call.reply(CUDBG_SUCCESS, 0, {static_cast<char*>(place), call.data.empty() ? size : 0});
}

void general_register(Gpu& gpu, const Call& call) {
  Warp& warp = stopped_warp(gpu, call);
  require(call[4] < kZeroRegister + (call.data.empty() ? 1 : 0), CUDBG_ERROR_INVALID_ARGS);
  const u32 lane = lane_of(warp, call);
  // At an assertion, driver 580 gives the true return address only the first time.
  if (call[4] == 20 && (warp.in_syscall >> lane & 1) != 0) {
    if ((warp.unwound >> lane & 1) != 0)
      return give(call, static_cast<u32>(reported_pc(warp, lane)));
    warp.unwound |= 1U << lane;
  }
  transfer(call, &warp.registers[call[4]][lane], sizeof(u32));
}

void uniform_registers(Gpu& gpu, const Call& call) {
  require(call[4] + call[5] <= kZeroUniform + (call.data.empty() ? 1 : 0),
          CUDBG_ERROR_INVALID_ARGS);
  transfer(call, stopped_warp(gpu, call).uniforms.data() + call[4], call[5] * sizeof(u32));
}

template <bool kUniform>
void predicates(Gpu& gpu, const Call& call) {
  Warp& warp = stopped_warp(gpu, call);
  auto& file = kUniform ? warp.uniform_predicates : warp.predicates;
  const u32 lanes = kUniform ? kAllLanes : 1U << lane_of(warp, call);
  require(call[5] <= file.size(), CUDBG_ERROR_INVALID_ARGS);
  std::array<u32, kTruePredicate + 1> values{};
  for (u32 number = 0; number < call[5]; ++number) {
    if (!call.data.empty()) {
      file[number] &= ~lanes;
      if (value_at<u32>(call.data, number * sizeof(u32)) != 0) file[number] |= lanes;
    }
    values[number] = number == kTruePredicate || (file[number] & lanes) != 0 ? 1 : 0;
  }
  give(call, values);
}

template <Space kSpace>
void warp_memory(Gpu& gpu, const Call& call) {
  Warp& warp = stopped_warp(gpu, call);
  const u32 lane = kSpace == Space::kShared ? 0 : lane_of(warp, call);
  void* place = warp.find(gpu.memory, lane, kSpace, call[4], call[5]);
  require(place != nullptr || kSpace != Space::kLocal, CUDBG_ERROR_INVALID_ADDRESS);
  transfer(call, place, call[5]);
}

void parameter_memory(Gpu& gpu, const Call& call) {
  const Bank bank = stopped_warp(gpu, call).grid().parameters;
  require(call[4] <= bank.size && call[5] <= bank.size - call[4],
          CUDBG_ERROR_INVALID_MEMORY_ACCESS);
  transfer(call, gpu.memory.find(bank.address + call[4], call[5]), call[5]);
}

void global_memory(Gpu& gpu, const Call& call) {
  require(!gpu.memory.hidden_from_debugger(call[4], call[5]), CUDBG_ERROR_INVALID_MEMORY_ACCESS);
  require(std::ranges::any_of(gpu.devices, &Device::suspended), CUDBG_ERROR_RUNNING_DEVICE);
  transfer(call, gpu.memory.find(call[4], call[5]), call[5]);
}

void code_memory(Gpu& gpu, const Call& call) {
  stopped_device(gpu, call);
  instruction_at(gpu, call[0], call[4]);
  for (const auto& [handle, module] : gpu.modules) {
    for (const auto& [section, function] : module->functions) {
      if (function.contains(call[4]))
        return call.reply(CUDBG_SUCCESS, 0,
                          function.original_bytes.substr(call[4] - function.address, call[5]));
    }
  }
}

}  // namespace

void serve_inspection(Gpu& gpu, const Call& call) {
  static const std::map<std::string_view, void (*)(Gpu&, const Call&)> handlers = {
      {"readValidWarps", valid_warps},
      {"readBrokenWarps", broken_warps},
      {"readWarpState", warp_state},
      {"readWarpResources", warp_resources},
      {"getDeviceInfoSizes", bulk_sizes},
      {"getDeviceInfo", bulk_state},
      {"readDeviceExceptionState", exception_state},
      {"readSmException", sm_exception},
      {"readCallDepth", return_addresses},
      {"readAllVirtualReturnAddresses", return_addresses},
      {"readRegister", general_register},
      {"readUniformRegisterRange", uniform_registers},
      {"readUniformRegister", uniform_registers},
      {"readPredicates", predicates<false>},
      {"readUniformPredicates", predicates<true>},
      {"readSharedMemory", warp_memory<Space::kShared>},
      {"readLocalMemory", warp_memory<Space::kLocal>},
      {"readGenericMemory", warp_memory<Space::kGeneric>},
      {"readParamMemory", parameter_memory},
      {"readGlobalMemory", global_memory},
      {"readPinnedMemory", global_memory},
      {"readCodeMemory", code_memory}};
  std::string name = call.request.name.data();
  if (name.starts_with("write")) name.replace(0, strlen("write"), "read");
  require(handlers.contains(name), CUDBG_ERROR_NOT_SUPPORTED);
  handlers.at(name)(gpu, call);
}

}  // namespace fake
