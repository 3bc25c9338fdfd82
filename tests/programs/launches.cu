// Times empty launches in batches, and prints the median: what a debugger adds to each launch.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

__global__ void empty() {}

int main() {
  constexpr int kBatches = 200, kLaunches = 100;
  std::vector<double> micros;
  empty<<<1, 1>>>();
  cudaDeviceSynchronize();
  for (int batch = 0; batch < kBatches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int launch = 0; launch < kLaunches; ++launch) empty<<<1, 1>>>();
    const auto taken = std::chrono::steady_clock::now() - start;
    micros.push_back(std::chrono::duration<double, std::micro>(taken).count());
  }
  const cudaError_t error = cudaDeviceSynchronize();
  std::sort(micros.begin(), micros.end());
  printf("us/launch %.2f err=%d\n", micros[kBatches / 2] / kLaunches, error);
}
