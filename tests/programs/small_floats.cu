// Prints what CUDA's own conversions make of every code of each small float. It needs no GPU.
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <cstdio>
template <typename T> void print(const char *name, int codes) {
  printf("%s", name);
  for (int code = 0; code < codes; ++code) {
    T value;
    value.__x = code;
    printf(" %a", float(value));
  }
  puts("");
}
int main() {
  print<__nv_fp8_e4m3>("e4m3", 256);
  print<__nv_fp8_e5m2>("e5m2", 256);
  print<__nv_fp8_e8m0>("e8m0", 256);
  print<__nv_fp6_e2m3>("e2m3", 64);
  print<__nv_fp6_e3m2>("e3m2", 64);
  print<__nv_fp4_e2m1>("e2m1", 16);
}
