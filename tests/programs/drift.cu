// Build with -O3 -lineinfo or -g -G. `drift KIND` has thread 5 store out of bounds. The fault of a
// store is slow to arrive, and by then other threads of the warp have joined or replaced it.
#include <cstdio>
#include <cstring>
#define LINGER for (volatile int n = 0; n < 100000; ++n) {}
__global__ void guarded(int *p, long long far) {
  int *mine = p + far * (threadIdx.x < 6);  // As bad in threads 0 to 4, which do not use it.
  if (threadIdx.x >= 5) *mine = 1;
  __threadfence();
  LINGER
}
__global__ void otherwise(int *p, long long far) {
  int *mine = p + far * (threadIdx.x < 6);
  if (threadIdx.x < 5) p[threadIdx.x] = clock();
  else *mine = atomicAdd(p + 64, 1);
  __threadfence();
  LINGER
}
__global__ void outstayed(int *p, long long far) {
  p[far * (threadIdx.x == 5)] = 1;
  if (threadIdx.x == 0) LINGER
  __syncthreads();
}
__global__ void outlived(int *p, long long far) {
  p[far * (threadIdx.x == 5)] = 1;
  if (threadIdx.x == 0) LINGER
}
__global__ void strided(int *p, long long far, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n && i < n + 1) p[i * far] = i;
  LINGER
}
int main(int argc, char **argv) {
  const char *kind = argc > 1 ? argv[1] : "";
  int *p;
  cudaMalloc(&p, 1024);
  if (!strcmp(kind, "guarded")) guarded<<<1, 32>>>(p, 1ll << 38);
  if (!strcmp(kind, "otherwise")) otherwise<<<1, 32>>>(p, 1ll << 38);
  if (!strcmp(kind, "outstayed")) outstayed<<<1, 32>>>(p, 1ll << 38);
  if (!strcmp(kind, "outlived")) outlived<<<1, 32>>>(p, 1ll << 38);
  if (!strcmp(kind, "strided")) strided<<<1, 32>>>(p, 1ll << 38, 5);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
