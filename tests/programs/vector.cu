// Build with -g -G. Device vectors that a host frame holds.
#include <thrust/device_vector.h>

#include <cstdio>
#include <vector>
int main() {
  const std::vector<int> digits{3, 1, 4, 1};
  thrust::device_vector<int> numbers(digits), empty;
  cudaDeviceSynchronize();
  printf("%zu %zu\n", numbers.size(), empty.size());
}
