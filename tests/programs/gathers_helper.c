#include <pthread.h>
typedef int (*Launch)(void *, int, int, int, int, int, int, int, void *, void *, void *);
struct Job { int (*choose)(void *); void *context; Launch launch; void *kernel, *parameters; };
static void *work(void *given) {
  struct Job *job = given;
  job->choose(job->context);
  job->launch(job->kernel, 2, 1, 1, 64, 1, 1, 0, 0, job->parameters, 0);
  return 0;
}
void launch_in_thread(void *choose, void *context, Launch launch, void *kernel, void *parameters) {
  struct Job job = {choose, context, launch, kernel, parameters};
  pthread_t thread;
  pthread_create(&thread, 0, work, &job);
  pthread_join(thread, 0);
}
