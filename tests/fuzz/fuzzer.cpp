// libFuzzer's entry points, for the harness that CUDAEXT_HARNESS names. With no such variable it
// lists the harnesses. It writes the seeds into the directory CUDAEXT_SEEDS, if that is set.

#include <cstdio>
#include <cstdlib>

#include "support/harnesses.h"
#include "util/file.h"

namespace {

const cudaext::test::Harness* harness = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* wanted = std::getenv("CUDAEXT_HARNESS");
  for (const auto& candidate : cudaext::test::harnesses()) {
    if (wanted == nullptr) {
      std::puts(candidate.name);
    } else if (std::string_view(wanted) == candidate.name) {
      harness = &candidate;
    }
  }
  if (wanted == nullptr) std::exit(EXIT_SUCCESS);
  if (harness == nullptr) {
    std::fprintf(stderr, "There is no harness named %s.\n", wanted);
    std::exit(EXIT_FAILURE);
  }
  if (const char* directory = std::getenv("CUDAEXT_SEEDS")) {
    int number = 0;
    for (const cudaext::Bytes& seed : harness->seeds()) {
      cudaext::write_file(std::string(directory) + "/seed-" + std::to_string(++number), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    harness->run({data, size});
  } catch (const cudaext::Error&) {
    // The one right way to refuse an input.
  }
  return 0;
}
