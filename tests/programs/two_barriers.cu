// The last warp is late for the first barrier, and the others write between the two.
#include <cstdio>
__device__ __noinline__ void late(volatile int *out) { *out = 0; }
__global__ void pass(int *out) {
  __shared__ int tile[128];
  if (threadIdx.x >= 96) {
    for (int n = 0; n < 200; ++n) static_cast<volatile int *>(out)[threadIdx.x] = n;
    late(out);
  }
  tile[threadIdx.x] = 1;
  __syncthreads();
  tile[threadIdx.x] += threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = tile[5];
}
int main() {
  int *out;
  cudaMalloc(&out, 128 * sizeof *out);
  pass<<<1, 128>>>(out);
  printf("err=%d\n", cudaDeviceSynchronize());
}
