#pragma once

#include "device/dump.h"
#include "view/program.h"

namespace cudaext::test {

/// The path of tests/dumps/NAME.nvcudmp.gz.
std::string dump_path(const std::string& name);
Bytes dump_bytes(const std::string& name);
/// The relocated image of the program's own module in a dump.
Bytes cubin_bytes(const std::string& name);

/// A dump from tests/dumps, with its one module.
struct RealDump {
  explicit RealDump(const std::string& name);
  explicit RealDump(ByteSpan contents);

  Module& module() const { return *catalog.modules().at(0); }
  /// By plain name, such as "saxpy". Throws std::out_of_range.
  const Function& function(const std::string& name) const;
  /// By the x coordinates of its block and thread. Throws std::out_of_range.
  LaneId lane(u32 block, u32 thread);
  /// The innermost function and line at an address, as "load:7".
  std::string where(u64 address) const;

  Dump dump;
  Catalog catalog;
  Program program{dump, catalog};
};

}  // namespace cudaext::test
