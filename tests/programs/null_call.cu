// -g -G: thread 3 calls through a null function pointer. Optimised, it would run for ever.
typedef int (*Step)(int);
__device__ __noinline__ int twice(int value) { return 2 * value; }
__device__ Step steps[2] = {twice, nullptr};
__device__ __noinline__ int apply(int which, int value) {
  return steps[which](value) + 1;
}
__global__ void dispatch(int *out) { out[threadIdx.x] = apply(threadIdx.x == 3, threadIdx.x); }
int main() {
  int *out;
  cudaMalloc(&out, 1024);
  dispatch<<<1, 8>>>(out);
  return cudaDeviceSynchronize();
}
