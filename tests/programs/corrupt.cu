// -g -G, or -g -O3 -lineinfo. Nothing faults: one thread in a million writes totals[7], and another makes a NaN.
#include <cstdio>
#include <vector>
#ifndef SCALE  // Divides the work, for the fake driver.
#define SCALE 1
#endif
constexpr int kCount = (1 << 20) / SCALE;
float *totals;
__global__ void bin(const int *keys, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[keys[i]] = i;
}
__global__ void normalise(float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = out[i] - 700001 / SCALE;
  out[i] = v / v;
}
__attribute__((noinline)) void ready() { asm volatile(""); }
int main() {
  std::vector<int> order(kCount);
  for (int i = 0; i < kCount; ++i) order[i] = i;
  std::swap(order[7], order[900123 / SCALE]);
  int *keys;
  cudaMalloc(&keys, kCount * 4);
  cudaMalloc(&totals, kCount * 4);
  cudaMemcpy(keys, order.data(), kCount * 4, cudaMemcpyHostToDevice);
  ready();
  bin<<<kCount / 256, 256>>>(keys, totals);
  normalise<<<kCount / 256, 256>>>(totals);
  float two[2];
  cudaMemcpy(two, totals + 700001 / SCALE - 1, sizeof two, cudaMemcpyDeviceToHost);
  printf("%g %g\n", two[0], two[1]);
}
