// Kernels with atomics and no plain store, so that they can get no detour.
#include <cstdio>
constexpr int kBlocks = 2, kThreads = kBlocks * 128, kTurns = 3;
__global__ void tally(unsigned *sums, int turns) {
  unsigned i = blockIdx.x * 128 + threadIdx.x;
  atomicAdd(sums + i % 2, i);
  unsigned ticket = atomicAdd(sums + 2 + i % 2, 1);
  atomicAdd(sums + 4 + i % 2, ticket);
#pragma unroll 1
  for (int n = 0; n < turns; n++) atomicAdd(sums + 6 + i % 2, n + 1);
  if (turns < 0) __trap();
}
__global__ void last(unsigned *sums) {
  unsigned late = threadIdx.x / 128;
#pragma unroll 1
  for (unsigned n = 0; n < late; n++) atomicAdd(sums + 2 + threadIdx.x % 2, n);
  atomicAdd(sums + threadIdx.x % 2, threadIdx.x);
}
unsigned *sums;
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main(int argc, char **) {
  unsigned got[10], half = kThreads / 2;
  cudaMalloc(&sums, sizeof got);
  cudaMemset(sums, 0, sizeof got);
  ready();
  if (argc > 1) last<<<1, kThreads>>>(sums);
  else tally<<<kBlocks, 128>>>(sums, kTurns);
  int error = cudaMemcpy(got, sums, sizeof got, cudaMemcpyDeviceToHost);
  unsigned due[] = {half * (half - 1), half, half * (half - 1) / 2, half * 6};
  int wrong = 0;
  for (int n = 0; n < (argc > 1 ? 1 : 4); n++) wrong += got[2 * n] != due[n];
  printf("wrong=%d err=%d\n", wrong, error);
}
