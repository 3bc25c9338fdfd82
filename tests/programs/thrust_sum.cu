// Build with -g -G --extended-lambda. User code called from deep inside Thrust's templates.
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>

#include <cstdio>
struct Affine {
  int slope, offset;
  __device__ int operator()(int x) const {
    int y = slope * x + offset;
    return y;
  }
};
int main(int argc, char **) {
  thrust::device_vector<int> in(64), out(64);
  thrust::sequence(in.begin(), in.end());
  thrust::transform(in.begin(), in.end(), out.begin(), Affine{3, 4});
  printf("out[5]=%d\n", int(out[5]));
  if (argc < 2) return 0;
  int *data = thrust::raw_pointer_cast(in.data());
  thrust::transform(in.begin(), in.end(), out.begin(), [data] __device__(int x) {
    return data[x == 37 ? 1ll << 38 : x];
  });
}
