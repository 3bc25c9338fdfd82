// Inlined calls to step over and out of.
#include <cstdio>

__device__ __noinline__ int real(int value) { return value * 3 + 1; }

__device__ __forceinline__ int mix(int value, int salt) {
  value = value * 31 + salt;  // mix: begin
  value ^= value >> 3;
  value = value * 17 - salt;  // mix: middle
  value ^= value << 2;
  return value % 1000;
}

__device__ __forceinline__ int blend(int value) {
  value = mix(value, 1);  // blend: begin
  value = mix(value, 2);
  value = real(value);
  return mix(value, 3);  // blend: end
}

__device__ __forceinline__ void leave(int* out, int value) {
  out[threadIdx.x] = mix(value, 4);
  if (value >= 0 || value < -1) asm volatile("exit;");
  out[threadIdx.x] = -1;
}

__global__ void kernel(int* out) {
  int value = out[threadIdx.x] + threadIdx.x;
  value = blend(value + 1);  // kernel: blend
  out[32 + threadIdx.x] = value;  // kernel: store
  leave(out, value + 1000);  // kernel: leave
  out[threadIdx.x] = -2;
}

int main() {
  int* out = nullptr;
  cudaMalloc(&out, 64 * sizeof(int));
  cudaMemset(out, 0, 64 * sizeof(int));
  kernel<<<1, 32>>>(out);
  int host[64] = {};
  const cudaError_t error = cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("error %d, result %d\n", error, host[0]);
}
