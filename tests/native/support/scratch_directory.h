#pragma once

#include <cstdlib>
#include <filesystem>

#include "util/file.h"

namespace cudaext::test {

/// A new, empty directory, which is removed with all that is in it.
struct ScratchDirectory {
  ScratchDirectory() {
    if (mkdtemp(path.data()) == nullptr) throw_errno("cannot create " + path);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "cudaext-test-XXXXXX";
};

}  // namespace cudaext::test
