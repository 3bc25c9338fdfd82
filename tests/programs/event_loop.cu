// Like a GUI: an event loop, threads that come and go, and launches from any of them.
#include <poll.h>

#include <atomic>
#include <cstdio>
#include <thread>
__global__ void paint(int *pixels, int frame) {
  pixels[threadIdx.x] = frame;
}
static std::atomic<bool> closing;
static void churn() {
  while (!closing) std::thread([] { poll(nullptr, 0, 5); }).join();
}
static void render(int *pixels, int frame) {
  paint<<<1, 32>>>(pixels, frame);
  cudaDeviceSynchronize();
}
int main() {
  std::thread background(churn);
  int *pixels, last = 0;
  cudaSetDevice(0);
  cudaMalloc(&pixels, 32 * sizeof(int));
  render(pixels, 1);
  std::thread(render, pixels, 2).join();
  cudaMemcpy(&last, pixels, sizeof last, cudaMemcpyDeviceToHost);
  closing = true;
  background.join();
  printf("last=%d\n", last);
}
