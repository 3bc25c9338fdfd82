// A launch whose six sizes all differ.
#include <cstdio>
int *cells;
int count = 2 * 3 * 4 * 8 * 6 * 5;
__global__ void number(int *out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int row = (block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y;
  out[row * blockDim.x + threadIdx.x] = 1;
}
int main() {
  const dim3 gridDim(2, 3, 4), blockDim(8, 6, 5);
  cudaMalloc(&cells, count * sizeof *cells);
  number<<<gridDim, blockDim>>>(cells);  // launch
  printf("err=%d\n", cudaDeviceSynchronize());
}
