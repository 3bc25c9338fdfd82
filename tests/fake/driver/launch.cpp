// The driver API's launches, whether direct, on a stream or from a graph.

#include <cudadebugger.h>
#include <execinfo.h>

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "driver/application.h"

namespace fake {
namespace {

using Graph = std::vector<std::function<u32()>>;

struct Kernel {
  u64 handle;
  std::string layout;  ///< An array of Parameter.
  std::string name;
};

std::mutex mutex;
/// The stream that the graph being replayed was launched on.
thread_local u64 replay_stream = 0;

// Never destroyed, since programs call CUDA from their own static destructors.
auto& captures = *new std::map<u64, Graph>;
auto& kernels = *new std::map<u64, Kernel>;

bool is_capturing(u64 stream) {
  const std::lock_guard lock(mutex);
  return captures.contains(stream);
}

std::string pack(std::string_view layout, void** arguments) {
  std::string packed;
  for (size_t index = 0; index < layout.size() / sizeof(Parameter); ++index) {
    const auto parameter = value_at<Parameter>(layout, index * sizeof(Parameter));
    packed.resize(parameter.offset);
    packed.append(static_cast<const char*>(arguments[index]), parameter.size);
  }
  return packed;
}

}  // namespace

u32 submit(u64 stream, const std::function<u32()>& work) {
  if (!is_capturing(stream)) return work();
  const std::lock_guard lock(mutex);
  captures[stream].push_back(work);
  return kSuccess;
}

extern "C" {

u32 cuModuleGetFunction(const Kernel** kernel, u64 module, const char* name) {
  const Answer answer = ask("getFunction", {module}, name);
  if (answer.result != kSuccess) return report(answer.result, "cuModuleGetFunction");
  const std::lock_guard lock(mutex);
  *kernel = &kernels.emplace(answer.value, Kernel{answer.value, answer.data, name}).first->second;
  return kSuccess;
}

u32 cuFuncGetName(const char** name, const Kernel* kernel) {
  *name = kernel->name.c_str();
  return kSuccess;
}

u32 cuFuncGetParamInfo(const Kernel* kernel, u64 index, u64* offset, u64* size) {
  if (index >= kernel->layout.size() / sizeof(Parameter)) return kInvalidValue;
  const auto parameter = value_at<Parameter>(kernel->layout, index * sizeof(Parameter));
  *offset = parameter.offset;
  *size = parameter.size;
  return kSuccess;
}

u32 cuStreamIsCapturing(u64 stream, int* status) {
  *status = is_capturing(stream) ? 1 : 0;
  return kSuccess;
}

u32 cuLaunchKernel(const Kernel* kernel, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x,
                   u32 block_y, u32 block_z, u32 shared, u64 stream, void** arguments,
                   void** /*extra*/) {
  if (kernel == nullptr) return report(kInvalidHandle, "cuLaunchKernel");
  if (arguments == nullptr && !kernel->layout.empty())
    return report(kInvalidValue, "cuLaunchKernel");
  Launch launch{kernel->handle, stream, 0, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                shared};
  const u64 context = current_context();
  if (is_capturing(stream)) {
    launch.graph_grid = ask("reserveGrid", {context}).value;
  } else if (cudbgIpcFlag != 0) {
    launch.depth = backtrace(reinterpret_cast<void**>(launch.stack.data()), launch.stack.size());
  }
  const auto send = [launch, context, parameters = pack(kernel->layout, arguments)]() mutable {
    if (launch.graph_grid != 0) launch.stream = replay_stream;
    return ask("launch", {context}, std::string(bytes_of(launch)) + parameters).result;
  };
  u32 result = submit(stream, send);
  const bool blocking =
      cudbgEnableLaunchBlocking != 0 || environment("CUDA_LAUNCH_BLOCKING") == "1";
  if (result == kSuccess && blocking && launch.graph_grid == 0) result = synchronize(stream);
  return report(result, "cuLaunchKernel");
}

u32 cuStreamCreate(u64* stream, u32 /*flags*/) {
  static std::atomic<u64> last = 0x100;
  *stream = ++last;
  return kSuccess;
}

u32 cuStreamDestroy_v2(u64 /*stream*/) { return kSuccess; }
u32 cuStreamQuery(u64 /*stream*/) { return ask("query", {current_context()}).result; }

u32 cuStreamSynchronize(u64 stream) { return report(synchronize(stream), "cuStreamSynchronize"); }

u32 cuLaunchHostFunc(u64 stream, void (*function)(void*), void* data) {
  const u32 result = synchronize(stream);
  if (result == kSuccess) function(data);
  return report(result, "cuLaunchHostFunc");
}

u32 cuStreamBeginCapture_v2(u64 stream, int /*mode*/) {
  const std::lock_guard lock(mutex);
  captures[stream] = {};
  return kSuccess;
}

u32 cuStreamEndCapture(u64 stream, Graph** graph) {
  if (!is_capturing(stream)) return report(kInvalidValue, "cuStreamEndCapture");
  const std::lock_guard lock(mutex);
  *graph = new Graph(std::move(captures.extract(stream).mapped()));
  return kSuccess;
}

u32 cuGraphInstantiateWithFlags(Graph** executable, const Graph* graph, u64 /*flags*/) {
  if (graph == nullptr) return report(kInvalidValue, "cuGraphInstantiateWithFlags");
  *executable = new Graph(*graph);
  return kSuccess;
}

u32 cuGraphLaunch(const Graph* executable, u64 stream) {
  if (executable == nullptr) return report(kInvalidValue, "cuGraphLaunch");
  replay_stream = stream;
  for (const auto& node : *executable) {
    if (const u32 result = node(); result != kSuccess) return report(result, "cuGraphLaunch");
  }
  return kSuccess;
}

u32 cuGraphDestroy(Graph* graph) {
  delete graph;
  return kSuccess;
}

u32 cuGraphExecDestroy(Graph* executable) { return cuGraphDestroy(executable); }

}  // extern "C"
}  // namespace fake
