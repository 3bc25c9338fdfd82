#pragma once

#include <poll.h>

#include <variant>

#include <cereal/types/variant.hpp>

#include "session/wire.h"

namespace cudaext {

/// What gdb's side sends to an engine's process.
namespace down {
struct Packet {
  std::string payload;
};
struct Request {
  u64 id = 0;  ///< 0 for a notice.
  std::string name;
  std::string arguments;
};
/// The engine is to serve gdb's packets from here on.
struct HandOver {
  u32 turn = 0;
  Conversation said;
  std::map<u64, std::vector<Bytes>> breakpoints;
};
/// The bytes that gdb's hidden breakpoints have replaced, to be put back if gdb dies.
struct Hooks {
  std::map<u64, u8> originals;
};
/// Asks for an Output once all that came before has been dealt with.
struct Ping {
  u8 unused = 0;
};
FIELDS(Packet, it.payload)
FIELDS(Request, it.id, it.name, it.arguments)
FIELDS(HandOver, it.turn, it.said, it.breakpoints)
FIELDS(Hooks, it.originals)
FIELDS(Ping, it.unused)
using Message = std::variant<Packet, Request, HandOver, Hooks, Ping>;
}  // namespace down

namespace up {
/// Everything that one step of the engine has done. It is taken whole or not at all, so the
/// conversation is known wherever the engine dies.
struct Output {
  u32 turn = 0;
  std::string bytes;  ///< For gdb.
  bool answers_packet = false;
  bool answers_ping = false;
  u64 request = 0;
  Reply reply;
  Conversation said;
  bool has_target = false;
  bool connecting = false;
  bool stranded = false;  ///< The engine can do no more for the program, and is to count as lost.
  std::string failure;
};
/// The process lives. `call` is the driver's entry that it is in, if any.
struct Pulse {
  std::string call;
  double seconds = 0;
};
FIELDS(Output, it.turn, it.bytes, it.answers_packet, it.answers_ping, it.request, it.reply, it.said,
       it.has_target, it.connecting, it.stranded, it.failure)
FIELDS(Pulse, it.call, it.seconds)
/// A Grip comes by itself, since the engine may die before its step's Output.
using Message = std::variant<Output, Pulse, Grip>;
}  // namespace up

/// Whole messages over a stream socket. Nothing here blocks.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  /// Queues a message and writes what the socket will take.
  void send(const std::string& message);
  /// Writes more of the queue. Returns whether it is now empty.
  bool flush();
  /// Takes in what has arrived. Returns false once the other end has gone.
  bool receive();
  std::optional<std::string> next();

 private:
  Descriptor socket_;
  std::string in_, out_;
  size_t written_ = 0;
};

/// poll(), until `deadline`. With `expecting`, it spins for a moment first: the next message of an
/// exchange comes sooner than a sleeping thread wakes.
void wait_for(std::span<pollfd> sources, Clock::time_point deadline, bool expecting);

}  // namespace cudaext
