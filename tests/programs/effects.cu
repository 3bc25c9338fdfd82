// A plug-in library: templated kernels with inline helpers.
template <typename T>
__device__ __forceinline__ T clamp_to(T value, T limit) {
  T clamped = value < limit ? value : limit;
  return clamped;
}
template <typename T>
__global__ void brighten(T *pixels, T limit) {
  T value = threadIdx.x * 2;
  pixels[threadIdx.x] = clamp_to(value, limit);
}
extern "C" int apply() {
  int *pixels, last = 0;
  cudaMalloc(&pixels, 32 * sizeof(int));
  brighten<float><<<1, 32>>>(reinterpret_cast<float *>(pixels), 9.f);
  brighten<int><<<1, 32>>>(pixels, 40);
  cudaMemcpy(&last, pixels + 31, sizeof last, cudaMemcpyDeviceToHost);
  return last;
}
