// Build with -O3 -lineinfo (or -g -G). `faults KIND` raises one kind of fault in block 1, thread 5.
#include <cassert>
#include <cstdio>
#include <cstring>
__device__ bool guilty() { return blockIdx.x == 1 && threadIdx.x == 5; }
__global__ void global_store(int *p, long long far) {
  p[guilty() ? far : threadIdx.x] = 1;
  __syncthreads();
  for (int n = 0; n < 200; ++n) __nanosleep(1000000);  // The fault of a store is slow to arrive.
}
__global__ void global_misaligned(int *p, int skew) {
  p[64] = *reinterpret_cast<int *>(reinterpret_cast<char *>(p) + (guilty() ? skew : 0));
}
__global__ void global_atomic(int *p, long long far) {
  p[65] = atomicAdd(p + (guilty() ? far : 0), 1);
}
__global__ void shared_range(int *p, int far) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = 1;
  p[threadIdx.x] = tile[guilty() ? far : threadIdx.x];
}
__global__ void shared_misaligned(int *p, int skew) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 1;
  __syncthreads();
  p[threadIdx.x] = *reinterpret_cast<int *>(reinterpret_cast<char *>(tile) + (guilty() ? skew : 0));
}
__global__ void local_range(int *p, int far) {
  volatile int mine[128];
  for (int i = 0; i < 128; ++i) mine[(i + *p) % 128] = i;
  p[threadIdx.x] = mine[guilty() ? far : threadIdx.x % 16];
}
__global__ void local_misaligned(int *p, int skew) {
  volatile int mine[128];
  for (int i = 0; i < 128; ++i) mine[(i + *p) % 128] = i;
  p[threadIdx.x] = *reinterpret_cast<volatile int *>(reinterpret_cast<volatile char *>(mine) + (guilty() ? skew : 0));
}
__global__ void asserts(int limit) {
  int value = guilty() ? 99 : 1;
  assert(value < limit && "value is too big");
}
__global__ void traps(int *p) {
  if (guilty()) __trap();
  p[threadIdx.x] = 1;
}
__device__ __noinline__ int descend(int depth, int *p) {
  volatile int padding[32];
  padding[depth % 32] = depth;
  return depth == 0 ? 0 : descend(depth - 1, p) + padding[*p % 32];
}
__global__ void overflows(int *p, int depth) { p[threadIdx.x] = descend(guilty() ? depth : 1, p); }
__global__ void in_lambda(int *p, long long far) {
  auto fetch = [p](long long at) {
    return p[at];
  };
  p[64 + threadIdx.x] = fetch(guilty() ? far : threadIdx.x) + 1;
}
int main(int argc, char **argv) {
  const char *kind = argc > 1 ? argv[1] : "";
  int *p;
  cudaMalloc(&p, 1024);
  cudaMemset(p, 0, 1024);
  if (!strcmp(kind, "global-store")) global_store<<<2, 64>>>(p, 1ll << 38);
  if (!strcmp(kind, "global-misaligned")) global_misaligned<<<2, 64>>>(p, 2);
  if (!strcmp(kind, "global-atomic")) global_atomic<<<2, 64>>>(p, 1ll << 38);
  if (!strcmp(kind, "shared-range")) shared_range<<<2, 64>>>(p, 100000);
  if (!strcmp(kind, "shared-misaligned")) shared_misaligned<<<2, 64>>>(p, 2);
  if (!strcmp(kind, "local-range")) local_range<<<2, 64>>>(p, -100000);
  if (!strcmp(kind, "local-misaligned")) local_misaligned<<<2, 64>>>(p, 2);
  if (!strcmp(kind, "assert")) asserts<<<2, 64>>>(10);
  if (!strcmp(kind, "trap")) traps<<<2, 64>>>(p);
  if (!strcmp(kind, "overflow")) overflows<<<2, 64>>>(p, 1000);
  if (!strcmp(kind, "lambda")) in_lambda<<<2, 64>>>(p, 1ll << 38);
  printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
