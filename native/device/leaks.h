#pragma once

#include <map>
#include <string>

namespace cudaext {

/// Closes the descriptors that the driver's debugger library forgets. Driver 580 leaves five open
/// after each session, which would use up gdb's limit in 200 runs.
///
/// The library may keep a descriptor on purpose, so one is closed only when a later session has
/// left another of its kind. Those of the first session, which starts the driver, all stay.
class Leaks {
 public:
  void before_initialize();
  void after_initialize();
  void after_finalize();

 private:
  using Descriptors = std::map<int, std::string>;  ///< With what each refers to.

  Descriptors before_;
  Descriptors initialized_;
  std::multimap<std::string, int> left_;
  bool first_ = true;
};

}  // namespace cudaext
