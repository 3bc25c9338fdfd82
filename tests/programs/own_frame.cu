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
__device__ void put(int *to, int value) { *to = value; }
template <int N> __device__ int sum(int i) {
  int term;
  put(&term, i);
  if constexpr (N > 1) term += sum<N - 1>(i);
  return term;
}
__global__ void late(int *out) { out[blockIdx.x * 256 + threadIdx.x] = sum<30>(threadIdx.x); }
__global__ void through(int *out) { put(out + blockIdx.x * 256 + threadIdx.x, 7); }
__global__ void gated(int *out) {
  __shared__ int seen;
  atomicExch(&seen, 5);
  __syncthreads();
  int i = blockIdx.x * 1024 + threadIdx.x;
  if (i % 2 == 0) out[i] = seen;
}
__global__ void patient(int *out) {
  __shared__ int seen;
  for (int turn = 0; turn < 30; turn++) atomicExch(&seen, turn);
  for (int turn = 0; turn < 100; turn++) out[turn * 32 + threadIdx.x] = 6;
}
__device__ __noinline__ void deep(int *to, int n) {
  volatile int room[300];
  room[n] = 8;
  *to = room[n];
}
__global__ void full(int *out) {
  out[threadIdx.x] = 1;
  deep(out + 32 + threadIdx.x, threadIdx.x);
}
int *data;
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main(int argc, char **) {
  cudaMalloc(&data, 64 * 1024);
  ready();
  if (argc == 1) mix<<<1, 32>>>(data, 2);
  if (argc == 2) late<<<64, 256>>>(data);
  if (argc == 2) through<<<64, 256>>>(data);
  if (argc == 3) gated<<<16, 1024>>>(data);
  if (argc == 4) patient<<<1, 32>>>(data);
  if (argc == 5) full<<<1, 32>>>(data);
  printf("err=%d\n", cudaDeviceSynchronize());
}
