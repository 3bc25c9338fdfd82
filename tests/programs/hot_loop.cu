// A loop whose every instruction counts, in which a few threads write to `cell` now and then.
#include <cstdio>
#include <cstdlib>
constexpr int kBlocks = 16, kThreads = kBlocks * 128, kWriters = 8;
__global__ void hot(int *cell, unsigned *counts, unsigned *out, int turns, unsigned one,
                    int delay) {
  int i = blockIdx.x * 128 + threadIdx.x;
  int due = i % 256 == 5 ? (i / 256 + 1) * (turns / (kWriters + 1)) : -1;
  unsigned sum = 0;
  for (int n = 0; n < delay; n += one + *(volatile unsigned *)(out + kThreads + 1)) continue;
#pragma unroll 1
  for (int n = 0; n < turns; n++) {
    sum = sum * 3 + 1;  // arithmetic
    unsigned factor = 1;  // It keeps the atomic apart from the join, where it could get no detour.
    if (n == due || (n + i / 32) % 4 == 0 && i % 2 == 0) {
      unsigned *to = n == due ? (unsigned *)cell : out + kThreads + i;
      *to = (n == due ? i : n) * one / one;  // Too long to be predicated.
      factor = one;
    }
    asm volatile("red.global.add.u32 [%0], %1;" ::"l"(counts + i), "r"(sum * factor) : "memory");
    out[i] = sum;
  }
}
int *cell;
unsigned *counts, *out;
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main(int argc, char **argv) {
  int turns = atoi(argv[1]), wrong = 0;
  cudaMalloc(&cell, 4);
  cudaMalloc(&counts, 4 * kThreads);
  cudaMalloc(&out, 8 * kThreads);
  cudaMemset(cell, 0, 4);
  cudaMemset(counts, 0, 4 * kThreads);
  cudaMemset(out, 0, 8 * kThreads);
  ready();
  hot<<<kBlocks, 128>>>(cell, counts, out, turns, 1, argc > 2 ? atoi(argv[2]) : 0);
  static unsigned counted[kThreads], got[2 * kThreads];
  cudaMemcpy(counted, counts, sizeof counted, cudaMemcpyDeviceToHost);
  int error = cudaMemcpy(got, out, sizeof got, cudaMemcpyDeviceToHost);
  unsigned sum = 0, total = 0;
  for (int n = 0; n < turns; n++) total += sum = sum * 3 + 1;
  for (int i = 0; i < kThreads; i++) {
    unsigned last = i % 2 ? 0 : turns - 1 - (turns - 1 + i / 32) % 4;
    wrong += counted[i] != total || got[i] != sum || got[kThreads + i] != last;
  }
  printf("wrong=%d err=%d\n", wrong, error);
}
