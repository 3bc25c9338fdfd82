#pragma once

#include "device/dump.h"

namespace cudaext {

/// Changes threads in a dump that the driver has just written, so that any debugger reads them so.
class DumpEditor {
 public:
  explicit DumpEditor(const std::string& path) : path_(path), dump_(open_file(path)) {}

  /// Its callers are left to be found from its registers.
  void move_lane(LaneId lane, u64 pc);
  void set_register(LaneId lane, RegisterFile file, u32 number, u32 value);
  void move_faults(const std::function<u64(u32 device, u64 pc)>& moved);
  /// Nothing is written before this, since a dump that has changed cannot be read.
  void save();

 private:
  template <typename Value>
  void set(Dump::Row row, u64 field, Value value);

  std::string path_;
  Dump dump_;
  std::map<u64, Bytes> edits_;
};

}  // namespace cudaext
