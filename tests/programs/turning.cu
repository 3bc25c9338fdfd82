// Every thread spends much of its time at one line of a device function.
#include <cstdio>
__device__ __noinline__ void turns(int *out) {
  for (int turn = 0, sum = 0; turn < 1000; ++turn) {
    sum += turn;
    *out = sum;
  }
}
__global__ void turning(int *out) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = 0;
  turns(out + blockIdx.x * blockDim.x + threadIdx.x);
}
int main() {
  int *out;
  cudaMalloc(&out, 64 * 256 * sizeof *out);
  turning<<<64, 256>>>(out);
  printf("err=%d\n", cudaDeviceSynchronize());
}
