// Opens and closes the driver, as a check for CUDA or a failed import does, then calls `apply` in
// the library named. It has no CUDA of its own.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver || dlclose(driver)) return puts(dlerror());
  void* library = dlopen(argv[argc - 1], RTLD_NOW);
  if (!library) return puts(dlerror());
  printf("last=%d\n", ((int (*)(void))dlsym(library, "apply"))());
}
