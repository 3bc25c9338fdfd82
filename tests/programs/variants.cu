// `variants IMAGE COUNT`: loads that many modules and launches `rare` from each, as a JIT compiler
// does with the variants of one kernel. Built with -cubin, this is the image. Line 9 is never run.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
extern "C" __global__ void rare(int n) {
  if (n < 0) {
    n = n * 2;
  }
}
int main(int, char **argv) {
  CUcontext context;
  cuInit(0);
  cuCtxCreate(&context, nullptr, 0, 0);
  for (int n = 0; n < atoi(argv[2]); ++n) {
    CUmodule module;
    CUfunction kernel;
    void *arguments[] = {&n};
    if (cuModuleLoad(&module, argv[1]) || cuModuleGetFunction(&kernel, module, "rare")) return 2;
    cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  }
  printf("err=%d\n", cuCtxSynchronize());
}
