#pragma once

#include <cstdint>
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

/// A register or memory value cannot be had. The session goes on.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// The driver refused a call. `code` is a CUDBGResult.
class DriverError : public Error {
 public:
  DriverError(const std::string& message, std::uint32_t result) : Error(message), code(result) {}
  std::uint32_t code;
};

/// The driver did not answer by the deadline; nothing more can be asked of it.
class DriverStalled : public Error {
 public:
  using Error::Error;
};

}  // namespace cudaext
