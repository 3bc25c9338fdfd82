// Build with -g -G. One of every kind of storage, type and frame, with values known from the source.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>
namespace geo {
enum class Shape { kPoint, kLine = 5 };
enum Tone { kDark, kLight };
struct Vec {
  float x, y;
  __device__ __noinline__ float dot(const Vec &other) const {
    float sum = x * other.x + y * other.y;
    return sum;
  }
};
__device__ int origin = 17;
template <typename T, int N>
__device__ __noinline__ T scale(T value) {
  T scaled = value * N;
  return scaled;
}
}  // namespace geo
struct Mixed {
  int count;
  float ratio;
  double total;
};
__managed__ int managed_count = 77;
__constant__ double weights[2] = {0.5, 0.25};
__device__ __noinline__ Mixed make_mixed(int count) {
  Mixed made{count, 1.5f, 2.25};
  return made;
}
__device__ __noinline__ int factorial(int n) {
  if (n <= 1)
    return 1;
  int below = factorial(n - 1);
  return n * below;
}
__device__ __forceinline__ int add_one(int base) {
  int next = base + 1;
  return next;
}
template <typename T>
__global__ void values(T *out, geo::Vec given, int *heap_managed) {
  extern __shared__ int dynamic[];
  __shared__ short fixed[4];
  int id = threadIdx.y * blockDim.x + threadIdx.x;
  bool odd = id % 2;
  short narrow = -3 - id;
  char letter = 'a' + id % 26;
  long long wide = (1ll << 40) + id;
  __half half = __float2half(1.5f);
  __nv_bfloat16 brain = __float2bfloat16(-2.5f);
  geo::Shape shape = geo::Shape::kLine;
  geo::Tone tone = geo::kLight;
  geo::Vec mine{1.f, 2.f};
  int &alias = id;
  dynamic[id] = id * 3;
  fixed[id % 4] = id % 4 + 10;
  __syncthreads();
  float dot = mine.dot(given);
  int fact = factorial(4);
  int bumped = add_one(id);
  double big = geo::scale<double, 3>(weights[0]);
  Mixed mixed = make_mixed(id);
  auto lambda = [&](int extra) {
    int inner = extra + bumped;
    return inner;
  };
  int from_lambda = lambda(100);
  if (odd)
    from_lambda += 1;
  else
    from_lambda += 2;
  out[blockIdx.y * 64 + id] = dot + fact + big + mixed.count + from_lambda + narrow + letter + (wide >> 40) +
      __half2float(half) + __bfloat162float(brain) + int(shape) + tone + alias + odd + dynamic[id] + fixed[1] +
      managed_count + geo::origin + *heap_managed;
}
int main() {
  float *out, first = 0;
  int *heap_managed;
  cudaMalloc(&out, 128 * sizeof(float));
  cudaMallocManaged(&heap_managed, sizeof(int));
  *heap_managed = 5;
  values<float><<<dim3(1, 2), dim3(8, 8), 64 * sizeof(int)>>>(out, geo::Vec{3.f, 4.f}, heap_managed);
  cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
  printf("out[0]=%g\n", first);
}
