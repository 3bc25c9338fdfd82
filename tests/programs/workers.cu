// Forks two workers before CUDA starts. Each runs one kernel; none ends before all have.
#include <sys/wait.h>
#include <unistd.h>
#include <cstdio>
__global__ void work(int *out, int rank) {
  int value = 100 * rank + threadIdx.x;
  out[threadIdx.x] = value;
}
int main() {
  int done[2], *out, last = 0;
  pipe(done);
  for (int rank = 1; rank <= 2; ++rank) {
    if (fork() != 0) continue;
    cudaMalloc(&out, 128);
    work<<<1, 4>>>(out, rank);
    cudaMemcpy(&last, out + 3, sizeof last, cudaMemcpyDeviceToHost);
    printf("rank %d: %d\n", rank, last), fflush(stdout);
    close(done[1]);
    return read(done[0], &last, 1);
  }
  close(done[1]);
  while (wait(nullptr) > 0) {}
}
