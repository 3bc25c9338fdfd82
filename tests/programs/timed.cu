// Times a kernel of 64 million threads by the GPU's own clock: the best of six rounds.
#include <cstdio>
float *x, *y;
int count = 1 << 26;
__global__ void axpy(float a, const float *from, float *to) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float scaled = a * from[i];
  to[i] += scaled;
}
extern "C" __attribute__((noinline)) void ready() { asm volatile(""); }
int main() {
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  cudaMalloc(&x, count * sizeof *x), cudaMalloc(&y, count * sizeof *y);
  cudaMemset(x, 0, count * sizeof *x), cudaMemset(y, 0, count * sizeof *y);
  ready();
  float least = 1e9, ms = 0;
  for (int round = 0; round < 6; ++round) {
    cudaEventRecord(start);
    for (int launch = 0; launch < 10; ++launch) axpy<<<count / 256, 256>>>(2, x, y);
    cudaEventRecord(end), cudaEventSynchronize(end), cudaEventElapsedTime(&ms, start, end);
    least = ms < least ? ms : least;
  }
  printf("us/kernel %.1f err=%d\n", least * 100, cudaDeviceSynchronize());
}
