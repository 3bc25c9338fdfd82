// Forks two workers with threads of their own, which end within `argv[1]` microseconds of each other.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
__global__ void work() {}
void *idle(void *) { return pause(), nullptr; }
int main(int, char **argv) {
  int done[2], status = 0, sum = 0;
  pipe(done);
  for (int rank = 1; rank <= 2; ++rank) {
    if (fork() != 0) continue;
    pthread_t thread;
    for (int n = 0; n < 4; ++n) pthread_create(&thread, nullptr, idle, nullptr);
    memset(malloc(16 << 20), 1, 16 << 20);  // So that ending takes a while.
    work<<<1, 1>>>();
    cudaDeviceSynchronize();
    close(done[1]);
    read(done[0], &status, 1);
    if (rank == 1) usleep(atoi(argv[1]));
    _exit(rank);
  }
  close(done[1]);
  while (wait(&status) > 0) sum += WEXITSTATUS(status);
  printf("codes: %d\n", sum);
}
