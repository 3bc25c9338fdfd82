// The application's requests.

#include <iostream>

#include "gpu/gpu.h"

namespace fake {
namespace {

Context& context_of(Gpu& gpu, u64 id) {
  require(gpu.contexts.contains(id), kInvalidContext);
  return gpu.contexts[id];
}

Module& module_of(Gpu& gpu, u64 handle) {
  require(gpu.modules.contains(handle), kInvalidHandle);
  return *gpu.modules[handle];
}

u64 new_handle(Gpu& gpu) { return gpu.last_handle += 0x100; }

void reply_after_events(Gpu& gpu, const Call& call, u64 value = 0, std::string_view data = {}) {
  gpu.then([respond = call.respond, value, data = std::string(data)] {
    respond(kSuccess, value, data);
  });
}

void query(Gpu& gpu, const Call& call) {
  constexpr u32 kNotReady = 600;
  call.reply(gpu.devices[context_of(gpu, call[0]).device].grids.empty() ? 0 : kNotReady);
}

void create_context(Gpu& gpu, const Call& call) {
  require(call[0] < gpu.devices.size(), kInvalidDevice);
  const u64 id = new_handle(gpu);
  gpu.contexts[id] = {static_cast<u32>(call[0]), call.request.tid};
  gpu.announce_context(id, CUDBG_EVENT_CTX_CREATE);
  reply_after_events(gpu, call, id);
}

void unload(Gpu& gpu, const Module& module) {
  gpu.announce_module(module, CUDBG_EVENT_ELF_IMAGE_UNLOADED);
  gpu.then([&gpu, handle = module.handle] {
    gpu.modules.erase(handle);
    gpu.memory.release_all(handle);
  });
}

void destroy_context(Gpu& gpu, const Call& call) {
  const u64 id = call[0];
  Device& device = gpu.devices[context_of(gpu, id).device];
  gpu.cancel(id);
  for (const auto& [handle, module] : gpu.modules) {
    if (module->context == id) unload(gpu, *module);
  }
  gpu.announce_context(id, CUDBG_EVENT_CTX_DESTROY);
  gpu.then([&gpu, &device, id] {
    if (gpu.contexts.contains(id)) gpu.cancel(id);
    gpu.contexts.erase(id);
    gpu.memory.release_all(id);
    if (!gpu.in_use(device)) resume(device);
  });
  reply_after_events(gpu, call);
}

void load_module(Gpu& gpu, const Call& call) {
  context_of(gpu, call[0]);
  const u64 handle = new_handle(gpu);
  try {
    gpu.modules.emplace(
        handle, std::make_shared<Module>(call.data, gpu.memory, handle, call[0], gpu.eager));
  } catch (const std::exception& error) {
    std::cerr << "fake-gpu: cannot load a module: " << error.what() << '\n';
    gpu.memory.release_all(handle);
    throw Refusal{kInvalidImage};
  }
  gpu.announce_module(*gpu.modules[handle], CUDBG_EVENT_ELF_IMAGE_LOADED);
  reply_after_events(gpu, call, handle);
}

void unload_module(Gpu& gpu, const Call& call) {
  unload(gpu, module_of(gpu, call[0]));
  reply_after_events(gpu, call);
}

// A function's handle is its module's in the high bits, and its section's index in the low 16.
void get_function(Gpu& gpu, const Call& call) {
  Module& module = module_of(gpu, call[0]);
  for (const auto& [section, function] : module.functions) {
    if (function.name != call.data) continue;
    if (!function.loaded) {
      module.load(section);
      gpu.announce_functions(module);
    }
    std::string layout;
    for (const Parameter& parameter : function.parameters) layout += bytes_of(parameter);
    return reply_after_events(gpu, call, module.handle << 16 | section, layout);
  }
  throw Refusal{kNotFound};
}

void get_global(Gpu& gpu, const Call& call) {
  const Module& module = module_of(gpu, call[0]);
  require(module.variables.contains(call.data), kNotFound);
  const Bank variable = module.variables.at(call.data);
  call.reply(kSuccess, variable.address, bytes_of(variable.size));
}

std::string constant_bank(const Gpu& gpu, const Grid& grid, std::string_view parameters) {
  std::string bank(0x210, 0);
  const auto put = [&](size_t at, const auto& value) {
    bank.replace(at, sizeof value, bytes_of(value));
  };
  put(0x00, grid.launch.block);
  put(0x0c, grid.launch.grid);
  put(0x18, gpu.memory.shared_window());
  put(0x20, gpu.memory.local_window());
  put(0x28, static_cast<u32>(kStackTop));
  put(0x2c, grid.launch.shared);
  put(0x30, grid.id);
  put(0xd0, grid.bank(3).address);
  return bank.append(parameters);
}

void launch(Gpu& gpu, const Call& call) {
  constexpr u32 kMaxThreads = 1024, kMaxShared = 227 << 10;
  Grid grid{.tid = call.request.tid, .launch = value_at<Launch>(call.data)};
  const Launch& launch = grid.launch;
  const Module& module = module_of(gpu, launch.function >> 16);
  require(module.context == call[0], kInvalidHandle);
  const Context& context = context_of(gpu, module.context);
  require(context.error == kSuccess, context.error);
  require(launch.grid.volume() != 0 && launch.block.volume() != 0 &&
              launch.block.volume() <= kMaxThreads && launch.shared <= kMaxShared,
          kInvalidValue);
  Device& device = gpu.devices[context.device];
  const u32 section = launch.function & 0xffff;
  grid.id = launch.graph_grid != 0 ? launch.graph_grid : ++device.last_grid;
  grid.module = gpu.modules[module.handle];
  grid.kernel = &grid.module->functions.at(section);
  grid.registers = module.registers(section);
  if (gpu.debugger == nullptr) grid.launch.depth = 0;
  const std::string bank = constant_bank(gpu, grid, call.data.substr(sizeof(Launch)));
  grid.parameters = {gpu.memory.place(Region::kBanks, bank, 0), bank.size()};
  device.grids.push_back(grid);

  if (gpu.debugger != nullptr && gpu.debugger->announce_launches && launch.graph_grid == 0) {
    CUDBGEvent event{CUDBG_EVENT_KERNEL_READY};
    event.cases.kernelReady = {context.device,
                               grid.tid,
                               grid.id,
                               module.context,
                               module.handle,
                               launch.function,
                               grid.kernel->address,
                               api_dim(launch.grid),
                               api_dim(launch.block),
                               CUDBG_KNL_TYPE_APPLICATION,
                               0,
                               CUDBG_KNL_ORIGIN_CPU};
    gpu.announce(module.context, event);
  }
  gpu.then([&device, bank = grid.parameters.address] {
    for (Grid& queued : device.grids) queued.announced |= queued.parameters.address == bank;
  });
  reply_after_events(gpu, call);
}

void reserve_grid(Gpu& gpu, const Call& call) {
  call.reply(kSuccess, ++gpu.devices[context_of(gpu, call[0]).device].last_grid);
}

void allocate(Gpu& gpu, const Call& call) {
  const Status error = context_of(gpu, call[0]).error;
  require(error == kSuccess, error);
  const u64 address =
      gpu.memory.allocate(call[2] != 0 ? Region::kManaged : Region::kHeap, call[1], call[0]);
  call.reply(address != 0 ? kSuccess : kOutOfMemory, address);
}

void release(Gpu& gpu, const Call& call) {
  call.reply(gpu.memory.release(call[0]) ? kSuccess : kInvalidValue);
}

void check_range(Gpu& gpu, const Call& call) {
  call.reply(gpu.memory.find(call[0], call[1]) != nullptr ? kSuccess : kInvalidValue);
}

void attach(Gpu& gpu, const Call& call) {
  gpu.client_pid = call[0];
  gpu.session = call[1];
  gpu.attaching = true;
  call.reply();
}

void set_lock(Gpu& gpu, const Call& call) {
  gpu.locked = call[0] != 0;
  call.reply();
}

void awaits_debugger(Gpu& gpu, const Call& call) {
  call.reply(kSuccess, gpu.client_pid != 0 && gpu.debugger == nullptr ? 1 : 0);
}
void wait(Gpu& gpu, const Call& call) { gpu.waiting.push_back(call); }
void get_device(Gpu& gpu, const Call& call) {
  call.reply(kSuccess, context_of(gpu, call[0]).device);
}

}  // namespace

void serve_application(Gpu& gpu, const Call& call) {
  static const std::map<std::string_view, void (*)(Gpu&, const Call&)> handlers = {
      {"createContext", create_context},
      {"destroyContext", destroy_context},
      {"getDevice", get_device},
      {"loadModule", load_module},
      {"unloadModule", unload_module},
      {"getFunction", get_function},
      {"getGlobal", get_global},
      {"launch", launch},
      {"reserveGrid", reserve_grid},
      {"wait", wait},
      {"query", query},
      {"allocate", allocate},
      {"free", release},
      {"checkRange", check_range},
      {"awaits_debugger", awaits_debugger},
      {"lock", set_lock},
      {"attach", attach}};
  handlers.at(call.request.name.data())(gpu, call);
}

}  // namespace fake
