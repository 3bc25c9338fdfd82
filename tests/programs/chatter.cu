// A kernel that prints.
#include <cstdio>
__global__ void speak(int *out) {
  printf("first words\n");
  out[0] = 1;
  printf("last words\n");
  out[0] = 2;
}
int main() {
  int *out;
  cudaMalloc(&out, 4);
  speak<<<1, 1>>>(out);
  return cudaDeviceSynchronize();
}
