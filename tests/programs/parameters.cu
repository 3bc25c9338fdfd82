// Parameters that are floats, that lie past 4 kB, and that are read in place.
struct Table { int cells[2000]; };
struct Pair { short low; double high; };
__global__ void reals(float gain, double bias, float *out) {
  out[threadIdx.x] = gain * out[0] + bias;
}
__global__ void large(const __grid_constant__ Table table, int last, const __grid_constant__ Pair pair, int *out) {
  out[threadIdx.x] = table.cells[1999 - threadIdx.x] + last + pair.low;
}
int main() {
  int *out;
  cudaMalloc(&out, 128);
  reals<<<1, 4>>>(1.5f, -0.25, (float *)out);
  Table table{};
  table.cells[1999] = 77;
  large<<<1, 4>>>(table, 9, Pair{3, 4.5}, out);
  return cudaDeviceSynchronize();
}
