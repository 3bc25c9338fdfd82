// One kernel, launched twice over argv[1] blocks and then once from a graph.
#include <cstdio>
#include <cstdlib>
__global__ void add(int *v, int n) {
  v[blockIdx.x * blockDim.x + threadIdx.x] += n;
}
int main(int, char **argv) {
  int *v, h = 0, blocks = atoi(argv[1]);
  cudaMalloc(&v, blocks * 1024);
  cudaMemset(v, 0, blocks * 1024);
  add<<<blocks, 256>>>(v, 1);
  cudaDeviceSynchronize();
  add<<<blocks, 256>>>(v, 2);
  cudaDeviceSynchronize();
  cudaStream_t s;
  cudaStreamCreate(&s);
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  add<<<1, 32, 0, s>>>(v, 4);
  cudaStreamEndCapture(s, &graph);
  cudaGraphInstantiate(&exec, graph, 0);
  cudaGraphLaunch(exec, s);
  cudaStreamSynchronize(s);
  cudaMemcpy(&h, v, sizeof h, cudaMemcpyDeviceToHost);
  printf("v[0]=%d\n", h);
}
