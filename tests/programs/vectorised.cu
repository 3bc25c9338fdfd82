// The shape of a framework's elementwise kernel: whole blocks store vectors, and the last has a tail.
#include <cstdio>
float *values;
int count = 16 * 1024 + 100;
__device__ float ratio(float value) { return value / (value * 3); }
__global__ void divide(float *data, int n) {
  const int base = blockIdx.x * 1024, left = n - base;
  if (static_cast<int>(threadIdx.x) >= left) return;
  if (left >= 1024) {
    float4 *wide = reinterpret_cast<float4 *>(data + base) + threadIdx.x;
    const float4 a = wide[0], b = wide[128];
    wide[0] = make_float4(ratio(a.x), ratio(a.y), ratio(a.z), ratio(a.w));
    wide[128] = make_float4(ratio(b.x), ratio(b.y), ratio(b.z), ratio(b.w));
    return;
  }
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const int i = k * 128 + threadIdx.x;
    if (i < left) data[base + i] = ratio(data[base + i]);
  }
}
__global__ void narrow(unsigned short *data) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = i;
}
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main(int argc, char **) {
  cudaMalloc(&values, count * sizeof *values);
  cudaMemset(values, 0x40, count * sizeof *values);
  cudaMemset(values + 10001, 0, sizeof *values);
  ready();
  divide<<<count / 1024 + 1, 128>>>(values, count);
  if (argc > 1) narrow<<<64, 256>>>(reinterpret_cast<unsigned short *>(values));
  if (argc > 2) divide<<<1, 128>>>(values + 4000, 1000);
  printf("err=%d\n", cudaDeviceSynchronize());
}
