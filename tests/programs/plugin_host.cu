// Opens every library named, and calls `apply` in those that have it. It has no CUDA of its own.
#include <dlfcn.h>

#include <cstdio>
int main(int argc, char **argv) {
  for (int i = 1; i < argc; ++i) {
    void *library = dlopen(argv[i], RTLD_NOW);
    if (!library) return puts(dlerror());
    if (auto apply = reinterpret_cast<int (*)()>(dlsym(library, "apply"))) printf("last=%d\n", apply());
  }
}
