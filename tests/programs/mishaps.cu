// `mishaps WHAT`: one thing that programs do to their debugger, between or during launches.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
__global__ void tick(int *count) {
  *count += 1;
}
__global__ void linger(volatile int *count) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < 2000000000ull);
}
__global__ void chatty(int n) {
  printf("n=%d\n", n);
}
static int *launch() {
  int *count;
  cudaMalloc(&count, sizeof(int));
  tick<<<1, 1>>>(count);
  cudaDeviceSynchronize();
  return count;
}
int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "";
  int *count = launch();
  if (argc > 2) linger<<<1, 32>>>(count);
  if (!strcmp(what, "kill")) raise(SIGKILL);
  if (!strcmp(what, "abort")) abort();
  if (!strcmp(what, "exec")) execl(argv[0], argv[0], nullptr);
  if (!strcmp(what, "fork")) fork() ? (void)wait(nullptr) : _exit(0);
  if (!strcmp(what, "reset")) cudaDeviceReset();
  if (!strcmp(what, "print")) chatty<<<1, 1>>>(7);
  for (int i = 0; !strcmp(what, "fail") && i < 3; ++i)
    cudaSetDevice(99);
  launch();
  puts("done");
  return 3;
}
