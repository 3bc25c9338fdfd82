// Stores to a thread's own stack, and others through pointers that could be taken for such.
#include <cstdio>
struct Pointers { int *p[6]; };
__device__ Pointers instead(int *, int *to) { return {{to, to, to, to, to, to}}; }
__device__ int *second(int *, int *to) { return to; }
__device__ void redirect(int **pointer, int *to) { *pointer = to; }
__global__ void mix(int *out, int n) {
  int own[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  int *mine = out + 8 * threadIdx.x;
  *(n == 2 ? mine : own) = 10;
  int *p = own;
  for (int turn = 0; turn < n; ++turn, p = mine) *p = 11;
  *second(own, mine) = 12;
  *instead(own, mine).p[5] = 13;
  int *q = own + 1;
  redirect(&q, mine);
  *q = 14;
  p = own + 2;
  switch (n) {
    case 1: p = own + 3; break;
    case 2: p = mine; break;
  }
  *p = 15;
  *mine = own[0] + own[7];
}
int *data;
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main() {
  cudaMalloc(&data, 4096);
  ready();
  mix<<<1, 32>>>(data, 2);
  printf("err=%d\n", cudaDeviceSynchronize());
}
