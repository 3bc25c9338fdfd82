#include "gpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

namespace fake {
namespace {

constexpr u64 kMiB = 1 << 20;
constexpr u64 kPage = 2 * kMiB;
constexpr u64 kAlignment = 512;
/// Where each Region starts, and where the last one ends.
constexpr std::array<u64, 6> kBounds = {90 * kMiB,   256 * kMiB,     512 * kMiB,
                                        1026 * kMiB, kManagedOffset, kArenaSize};

}  // namespace

Memory::Memory(u64 base)
    : base_(base),
      file_(memfd_create("fake-gpu", MFD_CLOEXEC)),
      data_(static_cast<char*>(
          mmap(nullptr, kArenaSize, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0))),
      page_users_(kArenaSize / kPage) {
  if (data_ == MAP_FAILED || ftruncate(file_, kArenaSize) != 0) {
    throw std::runtime_error("cannot map device memory");
  }
}

Memory::~Memory() {
  munmap(data_, kArenaSize);
  close(file_);
}

u64 Memory::allocate(Region region, u64 size, u64 owner) {
  const auto index = static_cast<size_t>(region);
  const u64 start = kBounds[index] + used_[index];
  if (size >= kBounds[index + 1] - start) return 0;
  size = (std::max<u64>(size, 1) + kAlignment - 1) / kAlignment * kAlignment;
  used_[index] += size;
  ++live_[index];
  allocations_[base_ + start] = {region, size, owner};
  count_pages(base_ + start, size, 1);
  return base_ + start;
}

u64 Memory::place(Region region, std::string_view content, u64 owner) {
  const u64 address = allocate(region, content.size(), owner);
  if (address == 0) throw std::runtime_error("out of device memory");
  content.copy(data_ + (address - base_), content.size());
  return address;
}

bool Memory::release(u64 address) {
  const auto node = allocations_.extract(address);
  if (!node) return false;
  count_pages(address, node.mapped().size, -1);
  const auto index = static_cast<size_t>(node.mapped().region);
  if (--live_[index] == 0) used_[index] = 0;
  return true;
}

void Memory::release_all(u64 owner) {
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    const auto entry = next++;
    if (entry->second.owner == owner) release(entry->first);
  }
}

char* Memory::find(u64 address, u64 size) const {
  const u64 offset = address - base_;
  if (offset >= kArenaSize || size > kArenaSize - offset) return nullptr;
  for (u64 page = offset / kPage; page * kPage < offset + size; ++page) {
    if (page_users_[page] == 0) return nullptr;
  }
  return data_ + offset;
}

bool Memory::hidden_from_debugger(u64 address, u64 size) const {
  return std::ranges::any_of(allocations_, [&](const auto& entry) {
    const u64 end = entry.first + entry.second.size;
    if (entry.second.region == Region::kCode) return entry.first <= address && address < end;
    return entry.second.region == Region::kHeap && entry.second.size > kMiB &&
           std::max(address, end / 4096 * 4096) < std::min(address + size, end);
  });
}

void Memory::count_pages(u64 address, u64 size, int change) {
  const u64 offset = address - base_;
  for (u64 page = offset / kPage; page * kPage < offset + size; ++page) page_users_[page] += change;
}

}  // namespace fake
