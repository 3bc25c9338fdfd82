extern "C" __global__ void twice(float *a) {
  int i = threadIdx.x;
  float old = a[i];
  a[i] = old * 2;
}
