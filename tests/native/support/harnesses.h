#pragma once

#include "util/bytes.h"

namespace cudaext::test {

/// A way to feed any bytes to one parser and to use all that it made of them.
struct Harness {
  const char* name;
  /// Well-formed inputs, to start mutating from.
  std::vector<Bytes> (*seeds)();
  /// Returns or throws Error. Anything else, std::logic_error included, is a bug.
  void (*run)(ByteSpan input);
};

std::span<const Harness> harnesses();

}  // namespace cudaext::test
