#pragma nv_diag_suppress 177, 550  // Small floats, inherited members and CUDA's C++ libraries.
#include <cooperative_groups.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <mma.h>
#include <cuda/std/array>
#include <cuda/std/atomic>
#include <cuda/std/complex>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/utility>
namespace cg = cooperative_groups;
namespace c10 {  // Laid out as PyTorch's are.
struct alignas(2) Half { unsigned short x; };
struct alignas(2) BFloat16 { unsigned short x; };
struct Float8_e4m3fnuz { unsigned char x; };
struct Float8_e5m2fnuz { unsigned char x; };
}
struct Half { unsigned short lower; };
struct Base { int id; };
struct Other { float weight; };
struct Derived : Base, Other { char tag; };
__managed__ int total = 7;
__device__ int plain = 8;
template <typename T> __device__ T from_bits(unsigned bits) { return *reinterpret_cast<T *>(&bits); }
__global__ void values(unsigned char *codes) {
  const unsigned code = codes[threadIdx.x] = threadIdx.x;
  auto e4m3 = from_bits<__nv_fp8_e4m3>(code);
  auto e5m2 = from_bits<__nv_fp8_e5m2>(code);
  auto e8m0 = from_bits<__nv_fp8_e8m0>(code);
  auto e2m3 = from_bits<__nv_fp6_e2m3>(code % 64);
  auto e3m2 = from_bits<__nv_fp6_e3m2>(code % 64);
  auto e2m1 = from_bits<__nv_fp4_e2m1>(code % 16);
  auto e4m3fnuz = from_bits<c10::Float8_e4m3fnuz>(code);
  auto e5m2fnuz = from_bits<c10::Float8_e5m2fnuz>(code);
  auto pair8 = from_bits<__nv_fp8x2_e4m3>(0xc03e);
  auto pair4 = from_bits<__nv_fp4x2_e2m1>(0xf3);
  auto four4 = from_bits<__nv_fp4x4_e2m1>(0x4321);
  auto half = from_bits<c10::Half>(0x3e00);
  auto brain = from_bits<c10::BFloat16>(0x4060);
  auto other = from_bits<Half>(5);
  Derived derived{{3}, {0.5f}, 'x'};
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> frag;
  for (int i = 0; i < 8; ++i) frag.x[i] = i;
  cg::thread_block block = cg::this_thread_block();
  auto tile = cg::tiled_partition<16>(block);
  cuda::std::array<int, 3> array{1, 2, 3};
  cuda::std::span<int> span(array.data(), 2);
  cuda::std::pair<int, float> pair{1, 2.5f};
  cuda::std::tuple<int, float, char> tuple{1, 2.5f, 'c'};
  cuda::std::optional<int> some = 4, none;
  cuda::std::complex<float> complex(1, -2);
  cuda::std::atomic<int> atomic(9);
  total += plain;
}
int main() {
  unsigned char *codes;
  cudaMalloc(&codes, 256);
  values<<<1, 256>>>(codes);
  return cudaDeviceSynchronize();
}
