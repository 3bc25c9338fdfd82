// nvcc -arch=sm_90 -O3 -cubin. One block of 96 threads. With `far`, thread 70 faults.
__device__ __noinline__ int triple(int value) { return 3 * value + 1; }
extern "C" __global__ void replayed(int *out, long far) {
  __shared__ int ring[96];
  ring[threadIdx.x] = triple(threadIdx.x);
  __syncthreads();
  int next = ring[(threadIdx.x + 1) % 96];
  out[threadIdx.x] = next + out[threadIdx.x == 70 ? far : 100];
}
