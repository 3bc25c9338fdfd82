#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "util/bytes.h"

namespace cudaext {

inline void PrintTo(const Range& range, std::ostream* out) {
  *out << "[" << hex(range.low) << ", " << hex(range.high) << ")";
}

namespace test {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

/// The message of the `Exception` that `action` throws.
template <typename Exception = FormatError, typename Action>
std::string complaint(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace test
}  // namespace cudaext
