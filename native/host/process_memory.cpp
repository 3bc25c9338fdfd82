#include "host/process_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <limits>

namespace cudaext {

ProcessMemory::ProcessMemory(u32 pid)
    : pid_(pid),
      file_(open(("/proc/" + std::to_string(pid) + "/mem").c_str(), O_RDWR | O_CLOEXEC),
            "cannot reach the memory of process " + std::to_string(pid)) {}

bool ProcessMemory::lives() const {
  // An address that is not mapped gives an error. An address space that has gone gives nothing.
  u8 byte = 0;
  return file_ && pread(file_.get(), &byte, 1, 0) != 0 &&
         access(("/proc/" + std::to_string(pid_) + "/exe").c_str(), F_OK) == 0;
}

bool ProcessMemory::is_accessible(Range range) const {
  std::ifstream maps("/proc/" + std::to_string(pid_) + "/maps");
  Range mapping;
  char dash = 0;
  char readable = 0;
  while (range.low < range.high &&
         maps >> std::hex >> mapping.low >> dash >> mapping.high >> readable) {
    if (mapping.contains(range.low) && readable == 'r') range.low = mapping.high;
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return range.low >= range.high;
}

bool ProcessMemory::read(u64 address, std::span<u8> out) const {
  return std::cmp_equal(pread(file_.get(), out.data(), out.size(), static_cast<off_t>(address)),
                        out.size());
}

bool ProcessMemory::write(u64 address, ByteSpan data) const {
  return std::cmp_equal(pwrite(file_.get(), data.data(), data.size(), static_cast<off_t>(address)),
                        data.size());
}

}  // namespace cudaext
