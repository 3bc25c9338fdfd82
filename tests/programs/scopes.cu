// Host code with names in many kinds of scope, beside a kernel.
#include <cstdio>
namespace config {
int rounds = 3;
enum Kind { kSmall, kLarge };
}  // namespace config
enum class Mode { fast, slow };
template <class T>
struct Box {
  static int made;
};
template <class T>
int Box<T>::made = 5;
struct Job {
  static int started;
  int size;
  Job* next;
};
int Job::started = 1;

__global__ void fill(int* out) {
  int mine = threadIdx.x;
  out[mine] = mine;
}

int half(int whole) { return whole / 2; }
int half(int whole, int mine) { return whole / mine; }

int main() {
  Job job{7, &job};
  config::Kind kind = config::kLarge;
  int größe = Box<int>::made;
  for (int turn = 0; turn < config::rounds; ++turn) {
    Mode mode = turn == 2 ? Mode::slow : Mode::fast;
    printf("%d\n", turn + (int)mode + kind + größe);
  }
  return half(0) + half(0, 1);
}
