// Counts the SIGUSR1s that it is sent.
#include <csignal>
#include <cstdio>
static volatile sig_atomic_t signals;
__global__ void tick(int *count) { ++*count; }
static void launch(int *count) {
  tick<<<1, 1>>>(count);
  cudaDeviceSynchronize();
}
int main() {
  int *count;
  signal(SIGUSR1, [](int) { signals = signals + 1; });
  cudaMalloc(&count, sizeof *count);
  launch(count);
  printf("signals=%d\n", signals);
}
