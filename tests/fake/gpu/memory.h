#pragma once

#include <map>
#include <vector>

#include "wire.h"

namespace fake {

constexpr u64 kWindowSize = 1 << 24;

enum class Region : u8 { kCode, kBanks, kStatic, kHeap, kManaged };

/// One application's global memory, in a file that the application maps too. As on hardware it is
/// mapped in 2 MiB pages, so a small overrun does not fault.
class Memory {
 public:
  explicit Memory(u64 base);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  int file() const { return file_; }
  u64 shared_window() const { return base_; }
  u64 local_window() const { return base_ + 2 * kWindowSize; }
  /// Where the driver's own device functions pretend to be.
  u64 system_code() const { return base_ + 3 * kWindowSize; }

  /// Returns 0 if there is no room.
  u64 allocate(Region region, u64 size, u64 owner);
  /// Allocates a copy of `content`; throws if there is no room.
  u64 place(Region region, std::string_view content, u64 owner);
  bool release(u64 address);
  void release_all(u64 owner);
  /// Null unless all of the range is mapped.
  char* find(u64 address, u64 size) const;
  /// The real debugger API refuses code, and the last, partial 4 kB of a large allocation.
  bool hidden_from_debugger(u64 address, u64 size) const;

 private:
  struct Allocation {
    Region region;
    u64 size, owner;
  };
  void count_pages(u64 address, u64 size, int change);

  u64 base_;
  int file_;
  char* data_;
  std::array<u64, 5> used_{}, live_{};
  std::vector<int> page_users_;
  std::map<u64, Allocation> allocations_;
};

}  // namespace fake
