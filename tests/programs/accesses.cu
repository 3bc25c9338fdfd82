// Every kind of memory access and control flow, for checking the decoder. It is never run.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cassert>
#include <cstdio>

__device__ int counters[64];
__constant__ int weights[16];
struct Large { int words[1500]; };

template <typename T> __device__ __noinline__ void through_generic(T *to, const T *from, int i) { to[i + 3] = from[i - 2]; }
template <typename T> __global__ void copy(T *out, const T *__restrict__ in, int i, long far) {
  __shared__ T tile[128];
  T own[9];
  for (int k = 0; k < 9; ++k) own[(k + i) % 9] = in[k + far];
  tile[threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  out[threadIdx.x * far] = tile[(threadIdx.x + i) % 128];
  out[i] = own[threadIdx.x % 9];
  out[(unsigned)threadIdx.y + 7u] = tile[i];
  through_generic(i > 5 ? tile : out, i > 9 ? own : in, i);
}
#define COPY(T) template __global__ void copy<T>(T *, const T *, int, long);
COPY(char) COPY(unsigned char) COPY(short) COPY(unsigned short) COPY(int) COPY(double) COPY(float4) COPY(double4_32a)

template <typename T> __device__ __noinline__ T add_anywhere(T *at, T by) { atomicAdd(at + 1, by); return atomicAdd(at, by); }
template <typename T> __global__ void add(T *out, T by, int i) {
  __shared__ T tile[64];
  atomicAdd(out + threadIdx.x + 2, by);
  atomicAdd(out + i, by);
  out[1] = atomicAdd(out + 3 * threadIdx.x, by);
  atomicAdd(tile + threadIdx.x, by);
  out[2] = atomicAdd(tile + i, by);
  out[3] = add_anywhere(i ? tile : out, by);
}
#define ADD(T) template __global__ void add<T>(T *, T, int);
ADD(int) ADD(unsigned long long) ADD(float) ADD(double) ADD(__half) ADD(__half2) ADD(__nv_bfloat162)

template <typename T> __device__ __noinline__ T swap_anywhere(T *at, T by) { return atomicCAS(at, by, by + 1) + atomicMax(at + 1, by); }
template <typename T> __global__ void exchange(T *out, T by, int i) {
  __shared__ T tile[64];
  out[0] = atomicCAS(out + threadIdx.x, by, by + 1) + atomicExch(out + i, by) + atomicMin(out - 4, by);
  out[1] = atomicCAS(tile + threadIdx.x, by, by + 2) + atomicExch(tile + i, by) + atomicOr(tile + 5, by);
  atomicXor(out + threadIdx.y, by);
  out[2] = swap_anywhere(i ? tile : out, by);
}
template __global__ void exchange<int>(int *, int, int);
template __global__ void exchange<unsigned long long>(unsigned long long *, unsigned long long, int);

__global__ void widest(float2 *pairs, float4 *quads, long long *signed_words, unsigned *ring) {
  atomicMax(signed_words + threadIdx.x, 5ll);
  ring[1] = atomicInc(ring + threadIdx.x, 7);
#if __CUDA_ARCH__ >= 900
  atomicAdd(pairs + threadIdx.x, pairs[40]);
  atomicAdd(quads + threadIdx.x, quads[40]);
  pairs[0] = atomicAdd(pairs + threadIdx.y, pairs[41]);
  quads[0] = atomicAdd(quads + threadIdx.y, quads[41]);
  quads[1] = atomicExch(quads + threadIdx.z, quads[42]);
  quads[2] = atomicCAS(quads + threadIdx.z + 1, quads[43], quads[44]);
#endif
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int negated(int n) { return -n; }
__device__ int (*choices[2])(int) = {fibonacci, negated};
__global__ void control(int *out, int n, const __grid_constant__ Large large, float after) {
  switch (n) { case 0: n = 7; break; case 1: n = out[3]; break; case 2: n = out[9] * 3; break; case 3: out[1] = 0; break; case 4: return; case 5: n = -n; break; }
  while (out[n] != 0) n = __shfl_down_sync(~0u, n, 1) + __ballot_sync(~0u, n > 3);
  asm volatile("bar.arrive 1, 64;");
  asm volatile("bar.sync 2, 64;");
  asm volatile("bar.sync %0, 64;" ::"r"(n));
  n += __syncthreads_count(n > 4);
  __syncwarp();
  __nanosleep(n);
  assert(n != 11);
  if (n == 12) __trap();
  printf("%d\n", counters[n] + weights[n & 15] + large.words[n]);
  counters[threadIdx.x + 1] = choices[n & 1](n) * after + clock64();
#if __CUDA_ARCH__ >= 900
  cooperative_groups::this_cluster().sync();
#endif
}
extern "C" __global__ void local_window(int **out) { int own[2]; *out = own; }
extern "C" __global__ void shared_window(int **out) { __shared__ int tile[2]; *out = tile; }
int main() {}
