// What Python frameworks ask of the driver beyond the rest: entry points by name, libraries, and
// descriptions of the device and of kernels.

#include <dlfcn.h>

#include <algorithm>

#include "driver/application.h"

namespace fake {
namespace {

u32 not_supported() { return 801; }

}  // namespace

extern "C" {

u32 cuModuleLoadData(u64* module, const char* image);
u32 cuModuleUnload(u64 module);
u32 cuModuleGetFunction(const void** kernel, u64 module, const char* name);
u32 cuModuleGetGlobal_v2(u64* address, u64* size, u64 module, const char* name);
u32 cuLaunchKernel(const void* kernel, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y,
                   u32 block_z, u32 shared, u64 stream, void** arguments, void** extra);

u32 cuGetProcAddress_v2(const char* name, void** address, int /*version*/, u64 /*flags*/,
                        int* status) {
  void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  for (const char* suffix : {"_v4", "_v2", ""}) {
    *address = dlsym(self, (std::string(name) + suffix).c_str());
    if (*address != nullptr) break;
  }
  // Frameworks insist on finding many functions that they never call.
  if (*address == nullptr) *address = reinterpret_cast<void*>(&not_supported);
  if (status != nullptr) *status = 0;
  return kSuccess;
}

/// A library is a module of the current context, and a kernel is its function.
u32 cuLibraryLoadData(u64* library, const char* image) { return cuModuleLoadData(library, image); }
u32 cuLibraryUnload(u64 library) { return cuModuleUnload(library); }

u32 cuLibraryGetKernel(const void** kernel, u64 library, const char* name) {
  return cuModuleGetFunction(kernel, library, name);
}

u32 cuLibraryGetGlobal(u64* address, u64* size, u64 library, const char* name) {
  return cuModuleGetGlobal_v2(address, size, library, name);
}

u32 cuKernelGetFunction(const void** function, const void* kernel) {
  *function = kernel;
  return kSuccess;
}

u32 cuKernelGetAttribute(int* value, int attribute) {
  *value = attribute == 0 ? 1024 : 0;  // The first is the most threads in a block.
  return kSuccess;
}

struct LaunchConfiguration {
  std::array<u32, 3> grid, block;
  u32 shared;
  u64 stream;
};

u32 cuLaunchKernelEx(const LaunchConfiguration* how, const void* kernel, void** arguments,
                     void** extra) {
  return cuLaunchKernel(kernel, how->grid[0], how->grid[1], how->grid[2], how->block[0],
                        how->block[1], how->block[2], how->shared, how->stream, arguments, extra);
}

u32 cuDeviceGetName(char* name, int size) {
  name[std::string_view("Fake H100").copy(name, size - 1)] = 0;
  return kSuccess;
}

u32 cuDeviceGetUuid_v2(char* uuid, int device) {
  std::fill_n(uuid, 16, static_cast<char>(device));
  return kSuccess;
}

u32 cuMemGetInfo_v2(u64* free, u64* total) {
  *free = *total = kArenaSize;
  return kSuccess;
}

}  // extern "C"
}  // namespace fake
