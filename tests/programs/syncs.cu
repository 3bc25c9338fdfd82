// syncs MODE [SECONDS]: threads that wait for one late thread, until it gives up after SECONDS.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
using Time = unsigned long long;
__device__ __forceinline__ Time now() {
  Time time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
// Lanes 0 to 15 of warp 1 are to meet, but thread 37 neither comes nor leaves.
__global__ void in_warp(int *out, unsigned mask, Time patience) {
  if (threadIdx.x % 32 >= 16) return;
  if (threadIdx.x == 37) {
    for (const Time end = now() + patience; now() < end;) __nanosleep(1000);
    return;
  }
  __syncwarp(mask);
  out[threadIdx.x] = 1;
}
// What this_grid().sync() does, on a counter of our own, so that any launch will do.
__global__ void in_grid(unsigned *counter, Time patience) {
  namespace details = cooperative_groups::details;
  const Time end = now() + patience;
  while (blockIdx.x == 1 && threadIdx.x >= 32 && now() < end) {}
  details::sync_grids_wait(details::sync_grids_arrive(counter), counter);
}
int main(int count, char **words) {
  const Time patience = (count > 2 ? atoi(words[2]) : 20) * 1000000000ull;
  int *out;
  cudaMalloc(&out, 256);
  cudaMemset(out, 0, 256);
  if (strcmp(words[1], "warp") == 0) in_warp<<<1, 64>>>(out, 0xffff, patience);
  else in_grid<<<3, 64>>>((unsigned *)out, patience);
  puts("LAUNCHED");
  fflush(stdout);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
