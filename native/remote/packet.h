#pragma once

#include <optional>
#include <string>

#include "util/bytes.h"

namespace cudaext {

/// Cuts gdb's byte stream into packets: `$payload#checksum`.
class PacketStream {
 public:
  static constexpr size_t kMaxPacket = 1 << 17;

  void feed(std::string_view bytes) { buffer_ += bytes; }
  /// The next whole payload. Bytes between packets, and packets that are too long or fail their
  /// checksum, are dropped.
  std::optional<std::string> next();
  std::string_view waiting() const { return buffer_; }

 private:
  std::string buffer_;
};

/// `payload` as a packet, or with '%' as a notification. It must need no escapes.
std::string frame_packet(std::string_view payload, char start = '$');
std::string to_hex(ByteSpan bytes);
std::string to_hex(u64 number);

/// One packet from gdb, decoded.
struct Request {
  enum Kind : u8 {
    kQuery,  ///< Anything else; `name` is the text up to its first separator.
    kReadMemory,
    kWriteMemory,
    kInsertBreakpoint,
    kRemoveBreakpoint,
    kSelectThread,
    kThreadAlive,
    kResume,
  };
  static constexpr i64 kAllThreads = -1;
  struct Action {
    char verb = 0;  ///< 'c'ontinue, 's'tep, 'r'ange step, or s't'op.
    u32 signal = 0;
    Range range;
    i64 thread = kAllThreads;
  };

  Kind kind = kQuery;
  std::string name;
  u64 address = 0;
  u64 size = 0;
  i64 thread = 0;
  Bytes data;
  std::vector<Bytes> conditions;
  std::vector<Action> actions;
};

/// Throws FormatError.
Request parse_request(std::string_view payload);

}  // namespace cudaext
