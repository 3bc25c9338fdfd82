// Functions that round their stack pointer down, under callers whose frames differ by 8 bytes.
// With an argument, the innermost fails an assertion.
#include <cassert>
#include <cstdio>
__device__ __noinline__ void fill(float *to, int from) {
  for (int k = 0; k < 4; ++k) to[k] = from + k;
  assert(from < 100);
}
__device__ __noinline__ float leaf(int n) {
  float4 four;
  for (int k = 0; k < 4; ++k) (&four.x)[(k + n) & 3] = n + k;
  return (&four.x)[n & 3];
}
__device__ __noinline__ float middle(int n) {
  alignas(256) float wide[4];
  fill(wide, n);
  return wide[1] + leaf(n);
}
template <int N>
__device__ __noinline__ float outer(int n) {
  int mine[N];
  for (int k = 0; k < N; ++k) mine[k] = n + k;
  const float first = leaf(mine[n % N]);
  return first + middle(mine[(n + 1) % N]);
}
__device__ __noinline__ float sized(int n) {
  float *some = static_cast<float *>(alloca(n * sizeof(float)));
  fill(some, 50);
  return some[1];
}
__global__ void start(float *out, int n) {
  int pair[2] = {n, 22};
  *out = outer<3>(pair[threadIdx.x]);
  *out += outer<5>(pair[threadIdx.x]);
  *out += sized(n);
}
int main(int argc, char **) {
  float *out;
  cudaMalloc(&out, sizeof *out);
  start<<<1, 1>>>(out, argc > 1 ? 100 : 11);
  printf("err=%d\n", cudaDeviceSynchronize());
}
