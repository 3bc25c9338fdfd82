// The CUDA runtime, over the fake libcuda. Handles and pointers are declared as the 64-bit integers
// that they are to the ABI, so that building needs no toolkit.

#include <dlfcn.h>

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "errors.h"

namespace fake {
namespace {

struct Binary {
  const void* image = nullptr;
  std::map<u64, u64> modules;  ///< By context.
  std::vector<std::pair<u64*, const char*>> managed;
};

/// A kernel or a variable.
struct Symbol {
  Binary* binary = nullptr;
  const char* name = nullptr;
  std::map<u64, u64> functions;  ///< By context.
};

struct Configuration {
  Dim3 grid, block;
  u64 shared = 0, stream = 0;
};

struct Registry {
  std::recursive_mutex mutex;
  std::list<Binary> binaries;
  std::map<const void*, Symbol> symbols;  ///< By host address.
  std::map<int, u64> primary_contexts;
  std::set<u64> reset_contexts;  ///< Other threads may still have these current.
};

// Never destroyed, since programs call CUDA from their own static destructors.
Registry& registry = *new Registry;
thread_local u32 last_error = kSuccess;
thread_local int chosen_device = 0;
thread_local std::vector<Configuration> configurations;

struct Failure {
  u32 status;
};

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

/// Calls the driver, whose parameters must have the sizes of `arguments`. Throws Failure.
template <typename... Arguments>
void driver(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<u32 (*)(Arguments...)>(driver_symbol(name));
  const u32 status = function != nullptr ? function(arguments...) : kNoDevice;
  if (status != kSuccess) throw Failure{status};
}

/// Runs the body of the API function `name`. Not a template, so that cuInit is called only once.
u32 api(const char* name, const std::function<void()>& body) {
  static const auto set_caller =
      reinterpret_cast<void (*)(const char*)>(driver_symbol("fakeCudaSetCaller"));
  if (set_caller == nullptr) return last_error = kNoDevice;
  u32 status = kSuccess;
  set_caller(name);
  try {
    static const u32 initialized = reinterpret_cast<u32 (*)(u32)>(driver_symbol("cuInit"))(0);
    if (initialized != kSuccess) throw Failure{initialized};
    body();
  } catch (const Failure& failure) {
    status = last_error = failure.status;
  }
  set_caller(nullptr);
  return status;
}

u64 module_in(u64 context, Binary& binary) {
  u64& module = binary.modules[context];
  if (module != 0) return module;
  driver("cuModuleLoadData", &module, binary.image);
  for (const auto& [pointer, name] : binary.managed)
    driver("cuModuleGetGlobal_v2", pointer, nullptr, module, name);
  return module;
}

u64 use_primary_context() {
  const std::lock_guard lock(registry.mutex);
  u64& context = registry.primary_contexts[chosen_device];
  if (context == 0) driver("cuDevicePrimaryCtxRetain", &context, chosen_device);
  driver("cuCtxSetCurrent", context);
  const char* loading = getenv("CUDA_MODULE_LOADING");  // NOLINT(concurrency-mt-unsafe)
  if (loading != nullptr && std::string_view(loading) == "EAGER") {
    for (Binary& binary : registry.binaries) {
      if (binary.image != nullptr) module_in(context, binary);
    }
  }
  return context;
}

/// The thread's context, which the driver API may have chosen.
u64 context() {
  u64 current = 0;
  driver("cuCtxGetCurrent", &current);
  const std::lock_guard lock(registry.mutex);
  return current != 0 && !registry.reset_contexts.contains(current) ? current
                                                                    : use_primary_context();
}

/// The API function `name`, where it is the driver's `function` in the thread's context.
template <typename... Arguments>
u32 forward(const char* name, const char* function, Arguments... arguments) {
  return api(name, [&] {
    context();
    driver(function, arguments...);
  });
}

Symbol& symbol_at(const void* host) {
  const auto found = registry.symbols.find(host);
  if (found == registry.symbols.end()) throw Failure{kNotFound};
  return found->second;
}

u64 function_at(const void* host) {
  const std::lock_guard lock(registry.mutex);
  Symbol& symbol = symbol_at(host);
  u64& function = symbol.functions[context()];
  if (function == 0)
    driver("cuModuleGetFunction", &function, module_in(context(), *symbol.binary), symbol.name);
  return function;
}

u64 variable_at(const void* host) {
  const std::lock_guard lock(registry.mutex);
  const Symbol& symbol = symbol_at(host);
  u64 address = 0;
  driver("cuModuleGetGlobal_v2", &address, nullptr, module_in(context(), *symbol.binary),
         symbol.name);
  return address;
}

u32 launch(const void* kernel, const Configuration& how, void** arguments) {
  return api("cudaLaunchKernel", [&] {
    driver("cuLaunchKernel", function_at(kernel), how.grid.x, how.grid.y, how.grid.z, how.block.x,
           how.block.y, how.block.z, static_cast<u32>(how.shared), how.stream, arguments, nullptr);
  });
}

void register_symbol(Binary* binary, const void* host, const char* name) {
  const std::lock_guard lock(registry.mutex);
  registry.symbols[host] = {binary, name};
}

}  // namespace

extern "C" {

Binary* __cudaRegisterFatBinary(const void* image) {
  const std::lock_guard lock(registry.mutex);
  return &registry.binaries.emplace_back(Binary{image});
}

void __cudaRegisterFatBinaryEnd(Binary* /*binary*/) {}
void __cudaUnregisterFatBinary(Binary* binary) { binary->image = nullptr; }

void __cudaRegisterFunction(Binary* binary, const void* host, char* /*device*/, const char* name) {
  register_symbol(binary, host, name);
}
void __cudaRegisterVar(Binary* binary, const void* host, char* /*device*/, const char* name) {
  register_symbol(binary, host, name);
}
void __cudaRegisterManagedVar(Binary* binary, u64* host, char* /*device*/, const char* name) {
  binary->managed.emplace_back(host, name);
}

char __cudaInitModule(Binary* binary) {
  const std::lock_guard lock(registry.mutex);
  return api("cudaInitModule", [&] { module_in(context(), *binary); }) == kSuccess ? 1 : 0;
}

u32 __cudaPushCallConfiguration(Dim3 grid, Dim3 block, u64 shared, u64 stream) {
  configurations.push_back({grid, block, shared, stream});
  return kSuccess;
}

u32 __cudaPopCallConfiguration(Dim3* grid, Dim3* block, u64* shared, u64* stream) {
  if (configurations.empty()) return kInvalidValue;
  const Configuration& top = configurations.back();
  std::tie(*grid, *block, *shared, *stream) = std::tie(top.grid, top.block, top.shared, top.stream);
  configurations.pop_back();
  return kSuccess;
}

u32 __cudaGetKernel(const void** kernel, const void* host) {
  *kernel = host;
  return kSuccess;
}

u32 __cudaLaunchKernel(const void* kernel, Dim3 grid, Dim3 block, void** arguments, u64 shared,
                       u64 stream) {
  return launch(kernel, {grid, block, shared, stream}, arguments);
}

u32 cudaLaunchKernel(const void* kernel, Dim3 grid, Dim3 block, void** arguments, u64 shared,
                     u64 stream) {
  return launch(kernel, {grid, block, shared, stream}, arguments);
}

/// Configuration is a prefix of cudaLaunchConfig_t; the attributes that follow are ignored.
u32 cudaLaunchKernelExC(const Configuration* how, const void* kernel, void** arguments) {
  return launch(kernel, *how, arguments);
}

u32 cudaGetLastError() { return std::exchange(last_error, kSuccess); }
u32 cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(u32 code) { return error_text(code).runtime_name; }
const char* cudaGetErrorString(u32 code) { return error_text(code).description; }

u32 cudaGetDeviceCount(int* count) {
  *count = 0;
  return api(__func__, [&] { driver("cuDeviceGetCount", count); });
}

u32 cudaGetDevice(int* device) {
  return api(__func__, [&] { *device = chosen_device; });
}

u32 cudaSetDevice(int device) {
  return api(__func__, [&] {
    driver("cuDeviceGet", &device, device);
    chosen_device = device;
    use_primary_context();
  });
}

u32 cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return api(__func__, [&] { driver("cuDeviceGetAttribute", value, attribute, device); });
}

u32 cudaDeviceReset() {
  return api(__func__, [] {
    const std::lock_guard lock(registry.mutex);
    driver("cuDevicePrimaryCtxReset_v2", chosen_device);
    registry.reset_contexts.insert(std::exchange(registry.primary_contexts[chosen_device], 0));
  });
}

/// The start of cudaFuncAttributes.
struct FunctionAttributes {
  u64 shared, constant, local;
  int max_threads, registers, ptx_version, binary_version;
};

u32 cudaFuncGetAttributes(FunctionAttributes* attributes, const void* kernel) {
  *attributes = {0, 0, 0, 1024, 32, 90, 90};
  return api(__func__, [&] { function_at(kernel); });
}

u32 cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* /*kernel*/,
                                                           int threads) {
  *blocks = std::min(32, 2048 / std::max(threads, 1));
  return kSuccess;
}

u32 cudaRuntimeGetVersion(int* version) {
  *version = 13000;
  return kSuccess;
}

u32 cudaDeviceSynchronize() { return forward(__func__, "cuCtxSynchronize"); }
u32 cudaMalloc(u64* address, u64 size) { return forward(__func__, "cuMemAlloc_v2", address, size); }
u32 cudaMallocManaged(u64* address, u64 size, u32 flags) {
  return forward(__func__, "cuMemAllocManaged", address, size, flags);
}
u32 cudaMallocHost(u64* address, u64 size) {
  return forward(__func__, "cuMemAllocManaged", address, size, 0);
}
u32 cudaHostAlloc(u64* address, u64 size) {
  return forward(__func__, "cuMemAllocManaged", address, size, 0);
}
u32 cudaFree(u64 address) { return forward(__func__, "cuMemFree_v2", address); }
u32 cudaFreeHost(u64 address) { return forward(__func__, "cuMemFree_v2", address); }
u32 cudaMemcpy(u64 to, u64 from, u64 size) { return forward(__func__, "cuMemcpy", to, from, size); }
u32 cudaMemcpyAsync(u64 to, u64 from, u64 size, int /*kind*/, u64 stream) {
  return forward(__func__, "cuMemcpyAsync", to, from, size, stream);
}
u32 cudaMemset(u64 to, int value, u64 size) {
  return forward(__func__, "cuMemsetD8_v2", to, static_cast<u8>(value), size);
}
u32 cudaMemsetAsync(u64 to, int value, u64 size, u64 stream) {
  return forward(__func__, "cuMemsetD8Async", to, static_cast<u8>(value), size, stream);
}

u32 cudaMemcpyToSymbol(const void* symbol, u64 from, u64 size, u64 offset) {
  return api(__func__, [&] { driver("cuMemcpy", variable_at(symbol) + offset, from, size); });
}

u32 cudaMemcpyFromSymbol(u64 to, const void* symbol, u64 size, u64 offset) {
  return api(__func__, [&] { driver("cuMemcpy", to, variable_at(symbol) + offset, size); });
}

u32 cudaStreamCreate(u64* stream) { return forward(__func__, "cuStreamCreate", stream, 0); }
u32 cudaStreamCreateWithFlags(u64* stream, u32 flags) {
  return forward(__func__, "cuStreamCreate", stream, flags);
}
u32 cudaStreamDestroy(u64 stream) { return forward(__func__, "cuStreamDestroy_v2", stream); }
u32 cudaStreamSynchronize(u64 stream) { return forward(__func__, "cuStreamSynchronize", stream); }
u32 cudaStreamBeginCapture(u64 stream, int mode) {
  return forward(__func__, "cuStreamBeginCapture_v2", stream, mode);
}
u32 cudaStreamEndCapture(u64 stream, u64* graph) {
  return forward(__func__, "cuStreamEndCapture", stream, graph);
}
u32 cudaGraphInstantiate(u64* executable, u64 graph, u64 flags) {
  return forward(__func__, "cuGraphInstantiateWithFlags", executable, graph, flags);
}
u32 cudaGraphLaunch(u64 executable, u64 stream) {
  return forward(__func__, "cuGraphLaunch", executable, stream);
}
u32 cudaGraphDestroy(u64 graph) { return forward(__func__, "cuGraphDestroy", graph); }
u32 cudaGraphExecDestroy(u64 executable) {
  return forward(__func__, "cuGraphExecDestroy", executable);
}

}  // extern "C"
}  // namespace fake
