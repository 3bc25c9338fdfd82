// Loops to step over. The first argument chooses the kernel, and the second how long its loops are.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace cg = cooperative_groups;

// A warp to a row, with calls in the loop's head.
__global__ void centre(float* rows, int width) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  float* row = rows + (blockIdx.x * warp.meta_group_size() + warp.meta_group_rank()) * width;
  float sum = row[0];  // centre: begin
  for (int i = warp.thread_rank(); i < width; i += warp.size()) sum += row[i];
  sum = cg::reduce(warp, sum, cg::plus<float>());  // centre: reduce
  for (size_t i = threadIdx.x % 32; i < width; i += 32) row[i] -= sum / width;
  row[0] += 0.0F;  // centre: end
}

// Nested loops, with branches that depend on the data.
__device__ __noinline__ int order(float* row, int width) {
  int swaps = 0;  // order: begin
  for (int i = 0; i < width; ++i) {
    for (int j = i + 1; j < width; ++j) {
      if (row[j] <= row[i]) continue;
      const float greater = row[j];
      row[j] = row[i];
      row[i] = greater;
      ++swaps;  // order: swap
    }
  }
  return swaps;
}

__global__ void sort(float* rows, int width) {
  const int swaps = order(rows + blockIdx.x * width, width);
  rows[blockIdx.x * width] = swaps;
}

// Only memory says when this ends: once another warp has run, or at last by itself.
__device__ __noinline__ int await(volatile float* flag) {
  int turns = 0;  // await: begin
  while (*flag != -1 && turns < 200000000) ++turns;
  return turns < 200000000;
}

__global__ void meet(float* rows) {
  __shared__ float flag;
  flag = 0;
  __syncthreads();
  if (threadIdx.x == 0) rows[0] = await(&flag);
  if (threadIdx.x != 32) return;
  for (int i = 0; i < 2000; ++i) rows[1] += 1;
  flag = -1;
}

int main(int, char** argv) {
  const std::string kernel = argv[1];
  const int width = atoi(argv[2]);
  const int count = 4 * width;
  float* host = new float[count];
  for (int i = 0; i < count; ++i) host[i] = i % width;
  float* rows = nullptr;
  cudaMalloc(&rows, count * sizeof(float));
  cudaMemcpy(rows, host, count * sizeof(float), cudaMemcpyHostToDevice);
  if (kernel == "centre") centre<<<2, 64>>>(rows, width);
  if (kernel == "sort") sort<<<4, 1>>>(rows, width);
  if (kernel == "meet") meet<<<1, 64>>>(rows);
  const cudaError_t error = cudaMemcpy(host, rows, count * sizeof(float), cudaMemcpyDeviceToHost);
  printf("error %d, first %g\n", error, host[0]);
}
