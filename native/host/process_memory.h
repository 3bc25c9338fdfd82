#pragma once

#include "util/file.h"

namespace cudaext {

/// Another process's memory. Where ptrace is restricted only its debugger can open this, so gdb
/// opens it and the engine inherits it.
class ProcessMemory {
 public:
  ProcessMemory() = default;
  ProcessMemory(u32 pid, Descriptor file) : pid_(pid), file_(std::move(file)) {}
  /// Throws Error.
  explicit ProcessMemory(u32 pid);

  u32 pid() const { return pid_; }
  const Descriptor& descriptor() const { return file_; }
  /// False once the process has ended or called exec.
  bool lives() const;
  /// Whether the process itself can read there. These transfers also reach the pages that only
  /// reserve the GPU's addresses, and find zeros.
  bool is_accessible(Range range) const;
  bool read(u64 address, std::span<u8> out) const;
  bool write(u64 address, ByteSpan data) const;

 private:
  u32 pid_ = 0;
  Descriptor file_;
};

}  // namespace cudaext
