// `driver_api IMAGE`: launches `twice` from a cubin or PTX file through the driver API, three times:
// after a load, after an unload and reload, and in a context made after the first was destroyed.
// With a second argument, it loads the image in two contexts at once, on that many devices.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
static std::string image;
static CUmodule load() {
  CUmodule module;
  if (cuModuleLoadData(&module, image.c_str()) != CUDA_SUCCESS) exit(2);
  return module;
}
static void launch(CUmodule module) {
  CUfunction twice;
  CUdeviceptr a;
  float values[16];
  for (int i = 0; i < 16; ++i) values[i] = i;
  cuModuleGetFunction(&twice, module, "twice");
  cuMemAlloc(&a, sizeof values);
  cuMemcpyHtoD(a, values, sizeof values);
  void *arguments[] = {&a};
  cuLaunchKernel(twice, 1, 1, 1, 16, 1, 1, 0, nullptr, arguments, nullptr);
  cuMemcpyDtoH(values, a, sizeof values);
  printf("a[5]=%g\n", values[5]);
  fflush(stdout);
}
int main(int argc, char **argv) {
  std::ifstream file(argv[1], std::ios::binary);
  image.assign(std::istreambuf_iterator<char>(file), {});
  CUcontext first, second;
  cuInit(0);
  cuCtxCreate(&first, nullptr, 0, 0);
  CUmodule module = load();
  if (argc > 2) {
    cuCtxCreate(&second, nullptr, 0, atoi(argv[2]) - 1);
    launch(load());
    cuCtxSetCurrent(first);
    launch(module);
    return 0;
  }
  launch(module);
  cuModuleUnload(module);
  module = load();
  cuCtxPopCurrent(&second);
  cuCtxPushCurrent(first);
  launch(module);
  cuCtxDestroy(first);
  cuCtxCreate(&second, nullptr, 0, 0);
  launch(load());
}
