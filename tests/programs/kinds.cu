// Build with --extended-lambda. Kernels of the kinds that libraries have, launched back to back.
#include <cstdio>
namespace lib {
template <typename T> __global__ void fill(T *out, T value) {
  out[threadIdx.x] = value;
}
}  // namespace lib
__host__ __device__ int both(int a) {
  return 2 * a;
}
template <typename F> __global__ void apply(F f, int *out) {
  out[threadIdx.x] = f(threadIdx.x);
}
__global__ void last(int *out) {
  out[threadIdx.x] += both(threadIdx.x);
}
int main(int argc, char **) {
  int *out, k = both(2), first = 0;
  cudaMalloc(&out, 4096);
  lib::fill<<<1, argc > 1 ? 4096 : 32>>>(out, 3);
  lib::fill<<<1, 32>>>((float *)out, 1.5f);
  auto scale = [=] __device__(int i) {
    int scaled = i * k;
    return scaled;
  };
  apply<<<1, 32>>>(scale, out);
  last<<<1, 32>>>(out);
  cudaMemcpy(&first, out + 1, sizeof first, cudaMemcpyDeviceToHost);
  printf("%d\n", first);
}
