// Build with -g -G. Arrays of each kind of number, with NaNs and infinities in known places.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstdio>
constexpr int kCount = 64;
__global__ void inspect(const float *x, const __half *h, const __nv_bfloat16 *b, int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float f = x[i];
  double d = x[kCount - 1 - i];
  unsigned u = i - 8;
  int &alias = i;
  __syncthreads();
  out[i] = alias + u + (f < d);
}
template <typename T>
T *upload(const T *from) {
  T *to;
  cudaMalloc(&to, kCount * sizeof(T));
  cudaMemcpy(to, from, kCount * sizeof(T), cudaMemcpyHostToDevice);
  return cudaDeviceSynchronize() == cudaSuccess ? to : nullptr;  // The copy may still be on its way.
}
int main() {
  float x[kCount];
  __half h[kCount];
  __nv_bfloat16 b[kCount];
  int n[kCount];
  for (int i = 0; i < kCount; ++i) {
    x[i] = i == 5 || i == 40 ? NAN : i == 9 ? -INFINITY : (i - 20) / 10.f;
    h[i] = __float2half(i == 7 ? NAN : i * 0.5f);
    b[i] = __float2bfloat16(i == 3 ? INFINITY : -i);
    n[i] = 100 - 3 * i;
  }
  float *d_x = upload(x), *on_host = x;
  __half *d_h = upload(h);
  __nv_bfloat16 *d_b = upload(b);
  int *d_n = upload(n);
  inspect<<<1, kCount>>>(d_x, d_h, d_b, d_n);
  printf("status=%d %g\n", cudaDeviceSynchronize(), *on_host);
}
