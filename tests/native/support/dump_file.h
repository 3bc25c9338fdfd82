#pragma once

#include "support/real_dumps.h"
#include "support/scratch_directory.h"

namespace cudaext::test {

/// A dump from tests/dumps as a Target takes it: unpacked, in a nameless file.
inline Descriptor dump_file(const std::string& name) {
  return open_unpacked(dump_path(name), ScratchDirectory().path, 1 << 30, [] {});
}

}  // namespace cudaext::test
