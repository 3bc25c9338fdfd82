// Kernels that write to one array in different ways, for watchpoints.
#include <cuda_fp16.h>

#include <cstdio>
#include <cstdlib>
int *data, count;
__half *halves;
__device__ int flag;
__global__ void plain(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i + 1;  // plain
}
__global__ void wide(int4 *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = make_int4(-i, -i - 1, -i - 2, -i - 3);  // wide
}
__global__ void atomic(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 333) atomicAdd(out + 42, 1000);
  out[i + 64] = 7;
}
__global__ void narrow(int *out) {
  if (threadIdx.x == 3) reinterpret_cast<volatile char *>(out + 42)[1] = 0;  // narrow
  if (threadIdx.x == 5) flag = 9;
}
__global__ void staged(int *out) {
  __shared__ int tile[256];
  tile[threadIdx.x] = blockIdx.x * 1000 + threadIdx.x;  // staged
  __syncthreads();
  out[blockIdx.x * 256 + threadIdx.x + 64] = tile[255 - threadIdx.x];
}
__global__ void pairs(unsigned *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i == 555 ? 0x7e003c00 : 0x3c003c00;  // pairs
}
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main(int argc, char **argv) {
  const int blocks = argc > 1 ? atoi(argv[1]) : 8;
  count = blocks * 256;
  cudaMalloc(&data, (count + 1024) * sizeof *data);
  cudaMalloc(&halves, count * 2 * sizeof *halves);
  cudaMemset(data, 0, count * sizeof *data);
  cudaMemset(halves, 0, count * 2 * sizeof *halves);
  ready();
  plain<<<blocks, 256>>>(data);
  wide<<<blocks / 4, 256>>>(reinterpret_cast<int4 *>(data));
  atomic<<<blocks, 256>>>(data);
  narrow<<<1, 32>>>(data);
  staged<<<blocks, 256>>>(data);
  pairs<<<blocks, 256>>>(reinterpret_cast<unsigned *>(halves));
  int seen[128];
  const int error = cudaMemcpy(seen, data, sizeof seen, cudaMemcpyDeviceToHost);
  printf("%d %d %d err=%d\n", seen[41], seen[42], seen[64], error);
}
