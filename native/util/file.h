#pragma once

#include <functional>
#include <string>
#include <utility>

#include "util/bytes.h"

namespace cudaext {

/// Throws Error: `action`, then errno in words.
[[noreturn]] void throw_errno(const std::string& action);

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes the result of a system call; a negative one throws, naming `action`.
  Descriptor(int fd, const std::string& action);
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void write(ByteSpan data) const;

 private:
  int fd_ = -1;
};

/// Opens a regular file for reading. Never blocks, as a FIFO would.
Descriptor open_file(const std::string& path);
void write_file(const std::string& path, ByteSpan data);

/// A read-only mapping of a whole file.
class MappedFile {
 public:
  explicit MappedFile(const Descriptor& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();
  ByteSpan bytes() const { return bytes_; }

 private:
  ByteSpan bytes_;
};

/// Opens `path`; a gzipped file is unpacked into a nameless file under `scratch`, up to `limit`
/// bytes. `poll` is called between chunks and may throw to cancel.
Descriptor open_unpacked(const std::string& path, const std::string& scratch, u64 limit,
                         const std::function<void()>& poll);

}  // namespace cudaext
