// pipelines MODE [SECONDS]: a warp-specialised block that hangs, until it gives up after SECONDS.
// Warp 0 produces, warp 1 consumes, and warp 2 waits for the consumer at a named barrier.
#include <cuda/barrier>
#include <cuda/ptx>
#include <cstdio>
#include <cstdlib>
#include <cstring>
using Barrier = cuda::barrier<cuda::thread_scope_block>;
enum Mode { kRight, kArrivals, kBytes, kLate };
struct Stages {
  int padding[6];
  Barrier full[2];
};
__device__ __forceinline__ unsigned long long now() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
__global__ void pipeline(int *out, Mode mode, unsigned long long patience) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Stages stages;
  Barrier &full = stages.full[1];
  uint64_t *handle = cuda::device::barrier_native_handle(full);
  if (threadIdx.x == 0) init(&full, mode == kArrivals ? 40 : 32);
  __syncthreads();
  const unsigned long long end = now() + patience;
  if (threadIdx.x < 32) {
    while (mode == kLate && now() < end) {}
    const unsigned bytes = mode == kBytes ? 128 : 0;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(unsigned(__cvta_generic_to_shared(handle))), "r"(bytes));
  } else if (threadIdx.x < 64) {
    const unsigned address = __cvta_generic_to_shared(handle);
    if (mode == kLate) full.wait_parity(false);
    asm volatile("{ .reg .pred p; .reg .u64 t; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0;"
                 "mov.u64 t, %%globaltimer; setp.ge.or.u64 p, t, %1, p; @!p bra again; }"
                 :: "r"(address), "l"(end));
    asm volatile("bar.arrive 3, 64;");
  } else {
    asm volatile("bar.sync 3, 64;");
  }
  out[threadIdx.x] = 1;
}
// Never launched: the decoder's test reads these instructions.
__global__ void copies(int *from, unsigned to, unsigned full, unsigned bytes) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(full));
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"(to), "l"(from), "r"(bytes), "r"(full));
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2}], [%3];"
               :: "r"(to), "l"(from), "r"(bytes), "r"(full));
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
               :: "r"(to), "r"(bytes), "r"(full));
  asm volatile("bar.sync %0, %1; bar.sync 3, %1; bar.sync %0, 64; bar.sync %0;" :: "r"(to), "r"(bytes));
}
int main(int count, char **words) {
  const char *names[] = {"right", "arrivals", "bytes", "late"};
  int mode = 0, *out;
  while (mode < kLate && strcmp(words[1], names[mode])) ++mode;
  cudaMalloc(&out, 96 * sizeof(int));
  pipeline<<<2, 96>>>(out, Mode(mode), (count > 2 ? atoi(words[2]) : 20) * 1000000000ull);
  puts("LAUNCHED");
  fflush(stdout);
  puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
