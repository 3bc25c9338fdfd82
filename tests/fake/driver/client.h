#pragma once

#include <optional>

#include "wire.h"

namespace fake {

struct Answer {
  u32 result = 0;
  u64 value = 0;
  std::string data;
};

/// Asks the daemon at $FAKE_CUDA_SOCKET and waits; empty if it cannot be reached. If `keep` is
/// given and the request succeeds, it receives the connection. Allocates only for a reply's data,
/// so gdb can call it in a thread that was stopped inside malloc.
std::optional<Answer> exchange(Role role, std::string_view name, const Arguments& arguments,
                               std::string_view data = {}, int* keep = nullptr);

/// Returns false if the connection ends first.
bool receive(int socket, void* data, size_t size);

/// The variable's value, or "".
std::string_view environment(const char* name);

}  // namespace fake
