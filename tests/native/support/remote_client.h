#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "remote/packet.h"
#include "support/made_inputs.h"
#include "util/file.h"

namespace cudaext::test {

/// gdb's end of the socket. What waits throws Error after a minute, so that no test hangs.
class RemoteClient {
 public:
  explicit RemoteClient(const std::string& path) {
    sockaddr_un address{AF_UNIX, {}};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    const timeval limit{60, 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw_errno("cannot connect");
  }

  int descriptor() const { return socket_.get(); }
  void send(std::string_view bytes) const { socket_.write(bytes_in(bytes)); }
  /// The next bytes to arrive; none if the other end has hung up.
  std::string receive() const {
    std::string bytes(4096, 0);
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket_.get(), bytes.data(), bytes.size(), 0));
    if (got < 0) throw_errno("cannot receive");
    return bytes.substr(0, got);
  }
  /// Sends a packet and returns the payload of its reply. Notifications are passed over.
  std::string ask(std::string_view payload) {
    send(frame_packet(payload));
    while (true) {
      if (const std::optional<std::string> reply = replies_.next()) return *reply;
      const std::string bytes = receive();
      if (bytes.empty()) throw Error("the stub has hung up");
      replies_.feed(bytes);
    }
  }

 private:
  Descriptor socket_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot create a socket"};
  PacketStream replies_;
};

}  // namespace cudaext::test
