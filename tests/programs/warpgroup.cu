// warpgroup _ SECONDS, for sm_90a: thread 0 waits for one arrival too many, until it gives up. The
// others need it for their next matrix product.
#include <cstdio>
#include <cstdlib>
__global__ void multiply(float *out, unsigned long long patience) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ alignas(128) char tile[2048];
  __shared__ unsigned long long empty;
  const unsigned at = __cvta_generic_to_shared(&empty);
  const unsigned long long matrix = (__cvta_generic_to_shared(tile) >> 4 & 0x3fff) | 8ull << 16 | 8ull << 32;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 129;" :: "r"(at));
  __syncthreads();
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at));
  if (threadIdx.x == 0)
    asm volatile("{ .reg .pred p; .reg .u64 t, end; mov.u64 end, %%globaltimer; add.u64 end, end, %1;"
                 "again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0, 10000000;"
                 "mov.u64 t, %%globaltimer; setp.ge.or.u64 p, t, end, p; @!p bra again; }"
                 :: "r"(at), "l"(patience));
  __syncwarp();
  float a = 0, b = 0, c = 0, d = 0;
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(matrix));
  out[threadIdx.x] = a + b + c + d;
#endif
}
int main(int, char **words) {
  float *out;
  cudaMalloc(&out, 128 * sizeof(float));
  multiply<<<1, 128>>>(out, atoi(words[2]) * 1000000000ull);
  puts("LAUNCHED");
  fflush(stdout);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
