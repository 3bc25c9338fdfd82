#pragma once

#include <sys/mman.h>

#include "support/real_dumps.h"

namespace cudaext::test {

inline Descriptor file_of(ByteSpan contents) {
  Descriptor file(memfd_create("test", MFD_CLOEXEC), "memfd_create");
  file.write(contents);
  return file;
}

/// A dump from tests/dumps as a Target takes it: unpacked, in a nameless file.
inline Descriptor dump_file(const std::string& name) { return file_of(dump_bytes(name)); }

}  // namespace cudaext::test
