#pragma once

#include <array>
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

/// A file that is read piece by piece, and that someone may overwrite meanwhile. A mapping of it
/// would then give other bytes, or SIGBUS.
class WatchedFile {
 public:
  explicit WatchedFile(Descriptor file);

  const Descriptor& descriptor() const { return file_; }
  u64 size() const { return version_[0]; }
  /// Throws FormatError past its end, and AccessFailed once it has changed.
  void read(u64 offset, std::span<u8> out) const;

 private:
  std::array<u64, 3> version() const;

  Descriptor file_;
  std::array<u64, 3> version_;
};

}  // namespace cudaext
