#include "remote/packet.h"

#include <charconv>

namespace cudaext {
namespace {

std::string checksum(std::string_view payload) {
  u8 sum = 0;
  for (const char c : payload) sum += static_cast<u8>(c);
  return to_hex(bytes_of(sum));
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  bool accept(std::string_view prefix) {
    if (!text_.starts_with(prefix)) return false;
    text_.remove_prefix(prefix.size());
    return true;
  }
  void expect(std::string_view prefix) {
    if (!accept(prefix)) fail();
  }
  u64 number(size_t digits = std::string_view::npos) {
    u64 value = 0;
    const std::string_view part = text_.substr(0, digits);
    const auto [end, error] = std::from_chars(part.begin(), part.end(), value, 16);
    const size_t used = end - part.begin();
    if (error != std::errc() || (digits != std::string_view::npos && used != digits)) fail();
    text_.remove_prefix(used);
    return value;
  }
  Bytes bytes(u64 count) {
    if (count > text_.size() / 2) fail();
    Bytes result(count);
    for (u8& byte : result) byte = number(2);
    return result;
  }
  /// `pPID.TID`, `pPID` or `TID`. There is one process, so only the thread matters.
  i64 thread() {
    const auto id = [&] {
      return accept("-1") ? Request::kAllThreads : static_cast<i64>(number());
    };
    if (!accept("p")) return id();
    id();
    return accept(".") ? id() : Request::kAllThreads;
  }
  [[noreturn]] static void fail() { throw FormatError("a packet from gdb is malformed"); }

 private:
  std::string_view text_;
};

Request::Action parse_action(Scanner& in) {
  Request::Action action;
  if (in.accept("r")) {
    action.verb = 'r';
    action.range.low = in.number();
    in.expect(",");
    action.range.high = in.number();
  } else if (in.accept("t")) {
    action.verb = 't';
  } else if (in.accept("c")) {
    action.verb = 'c';
  } else if (in.accept("s")) {
    action.verb = 's';
  } else {
    action.verb = in.accept("S") ? 's' : 'c';
    if (action.verb == 'c') in.expect("C");
    action.signal = in.number(2);
  }
  if (in.accept(":")) action.thread = in.thread();
  return action;
}

}  // namespace

std::optional<std::string> PacketStream::next() {
  while (true) {
    buffer_.erase(0, buffer_.find('$'));
    const size_t end = buffer_.find('#');
    if (end == std::string::npos || end + 3 > buffer_.size()) {
      if (buffer_.size() > kMaxPacket + 3) buffer_.clear();
      return {};
    }
    std::string payload = buffer_.substr(1, end - 1);
    const bool intact = end <= kMaxPacket && buffer_.compare(end + 1, 2, checksum(payload)) == 0;
    buffer_.erase(0, end + 3);
    if (intact) return payload;
  }
}

std::string frame_packet(std::string_view payload, char start) {
  return start + std::string(payload) + '#' + checksum(payload);
}

std::string to_hex(ByteSpan bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const u8 byte : bytes) (text += kDigits[byte >> 4]) += kDigits[byte & 15];
  return text;
}

std::string to_hex(u64 number) { return hex(number).substr(2); }

Request parse_request(std::string_view payload) {
  Scanner in(payload);
  Request request;
  const auto place = [&](Request::Kind kind) {
    request.kind = kind;
    request.address = in.number();
    in.expect(",");
    request.size = in.number();
  };
  if (in.accept("m")) {
    place(Request::kReadMemory);
  } else if (in.accept("M")) {
    place(Request::kWriteMemory);
    in.expect(":");
    request.data = in.bytes(request.size);
  } else if (in.accept("z0,") || in.accept("z1,")) {
    place(Request::kRemoveBreakpoint);
  } else if (in.accept("Z0,") || in.accept("Z1,")) {
    place(Request::kInsertBreakpoint);
    while (in.accept(";X") || in.accept("X")) {
      const u64 length = in.number();
      in.expect(",");
      request.conditions.push_back(in.bytes(length));
    }
  } else if (in.accept("Hg")) {
    request.kind = Request::kSelectThread;
    request.thread = in.thread();
  } else if (in.accept("T")) {
    request.kind = Request::kThreadAlive;
    request.thread = in.thread();
  } else if (in.accept("vCont;")) {
    request.kind = Request::kResume;
    do {
      request.actions.push_back(parse_action(in));
    } while (in.accept(";"));
  } else {
    request.name = payload.substr(0, payload.find_first_of(":;,"));
  }
  return request;
}

}  // namespace cudaext
