#include "remote/connection.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

namespace cudaext {

std::string Connection::listen(const std::string& directory) {
  directory_ = {open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC),
                "cannot open " + directory};
  listener_ = {socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
               "cannot create a socket"};
  std::string path = "/proc/self/fd/" + std::to_string(directory_.get()) + "/gpu";
  unlink(path.c_str());  // Each is used at once.
  sockaddr_un address{AF_UNIX, {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener_.get(), 1) != 0) {
    throw_errno("cannot listen in " + directory);
  }
  return path;
}

bool Connection::receive() {
  if (!peer_) {
    const int accepted = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
    if (accepted < 0) return true;
    Descriptor candidate(accepted, "accept");
    ucred caller{};
    socklen_t size = sizeof caller;
    if (getsockopt(accepted, SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0 ||
        caller.pid != getpid())
      return true;
    const timeval limit{5, 0};
    setsockopt(accepted, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    peer_ = std::move(candidate);
  }
  std::array<char, 1 << 14> buffer;
  ssize_t got = 0;
  while ((got = recv(peer_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
    packets.feed({buffer.data(), static_cast<size_t>(got)});
  }
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  peer_ = {};
  packets = {};
  return false;
}

void Connection::send(std::string_view bytes) {
  while (peer_ && !bytes.empty()) {
    const ssize_t sent = ::send(peer_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) return;
    bytes.remove_prefix(sent);
  }
}

}  // namespace cudaext
