// The second launch is given an array that has been freed, and does not read it.
#include <cstdio>
__global__ void copy(int *to, const int *from, int n) {
  int i = threadIdx.x;
  to[i] = n == 1 ? from[i] : 0;
}
int main() {
  int *to, *from, seven = 7;
  cudaMalloc(&to, 256);
  cudaMalloc(&from, 8 << 20);
  cudaMemset(from, 0, 256);
  cudaMemcpy(from + 40, &seven, sizeof seven, cudaMemcpyHostToDevice);
  copy<<<1, 64>>>(to, from, 1);
  cudaFree(from);
  copy<<<1, 64>>>(to, from, 2);
  printf("err=%d\n", cudaDeviceSynchronize());
}
