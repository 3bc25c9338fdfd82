#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace cudaext {

/// Every failure that the core reports. The message is written for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A file, image or packet is not what it claims to be.
class FormatError : public Error {
 public:
  using Error::Error;
};

/// What was asked for is not there: the thread has exited, the value was not kept, the address is
/// not in the dump. The session goes on.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// A read or write went wrong, which says nothing of what is there, so no verdict may rest on it.
/// The session goes on.
class AccessFailed : public Error {
 public:
  using Error::Error;
};

/// The driver refused a call. `code` is a CUDBGResult.
class DriverError : public Error {
 public:
  DriverError(const std::string& message, std::uint32_t result) : Error(message), code(result) {}
  std::uint32_t code;
};

/// The user would not wait for an engine that is still at work. The session goes on.
class Busy : public Error {
 public:
  using Error::Error;
};

/// The result of `read`, for callers that need not know why there is none. Nothing means "not
/// known", and never "not there".
template <typename Read>
auto if_known(Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Unavailable&) {
    return {};
  } catch (const AccessFailed&) {
    return {};
  }
}

}  // namespace cudaext
