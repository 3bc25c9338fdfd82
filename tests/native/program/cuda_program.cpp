// cuda-program LIBCUDA CUBIN FAR: prints where libcuda is, waits for a line, and then runs the
// kernel of tests/traces/replayed.cu. It exits with 0 if the result is right.

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <iostream>
#include <string>

int main(int /*argc*/, char** argv) {
  using Handle = std::uint64_t;
  void* libcuda = dlopen(argv[1], RTLD_NOW);
  Dl_info found{};
  if (libcuda == nullptr || dladdr(dlsym(libcuda, "cuInit"), &found) == 0) return 2;
  std::cout << reinterpret_cast<std::uintptr_t>(found.dli_fbase) << ' ' << found.dli_fname
            << std::endl;
  std::cin.get();

  const auto call = [&](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(libcuda, name))(arguments...);
  };
  Handle context = 0;
  Handle module = 0;
  Handle kernel = 0;
  Handle out = 0;
  long far = std::stol(argv[3]);
  std::array<int, 96> result{};
  std::array<void*, 2> parameters = {&out, &far};
  call("cuInit", 0);
  call("cuDevicePrimaryCtxRetain", &context, 0);
  call("cuCtxSetCurrent", context);
  call("cuModuleLoad", &module, argv[2]);
  call("cuModuleGetFunction", &kernel, module, "replayed");
  call("cuMemAlloc_v2", &out, Handle{4096});
  call("cuMemsetD8_v2", out, 0, Handle{4096});
  call("cuLaunchKernel", kernel, 1, 1, 1, 96, 1, 1, 0, Handle{0}, parameters.data(), Handle{0});
  const int status = call("cuMemcpyDtoH_v2", result.data(), out, sizeof result);
  return status == 0 && result[9] == 31 ? 0 : 1;
}
