// Works until the file argv[1] exists, for a minute at most. Then it loads one more kernel.
#include <unistd.h>
#include <cstdio>
__global__ void tick(int *count) {
  ++*count;
}
__global__ void finish(int *count) { *count = -*count; }
int main(int, char **argv) {
  int *count, ticks = 0, result = 0;
  cudaMalloc(&count, sizeof *count);
  cudaMemset(count, 0, sizeof *count);
  for (; ticks < 6000 && access(argv[1], F_OK) != 0; ++ticks) {
    tick<<<1, 1>>>(count);
    cudaDeviceSynchronize();
    if (ticks == 0) puts("ready"), fflush(stdout);
    unlink("/nonexistent/scratch.cu");
    usleep(10000);
  }
  finish<<<1, 1>>>(count);
  cudaMemcpy(&result, count, sizeof result, cudaMemcpyDeviceToHost);
  if (result != -ticks) printf("%d for %d ticks, error %d: ", result, ticks, cudaGetLastError());
  puts(result == -ticks ? "right" : "wrong");
}
