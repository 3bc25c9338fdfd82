#include "link/channel.h"

#include <sys/socket.h>

namespace cudaext {

void Channel::send(const std::string& message) {
  const u64 size = message.size();
  out_.append(reinterpret_cast<const char*>(&size), sizeof size).append(message);
  flush();
}

bool Channel::flush() {
  while (written_ < out_.size()) {
    const ssize_t sent =
        ::send(socket_.get(), &out_[written_], out_.size() - written_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return false;
    if (sent < 0) break;  // receive() tells of that.
    written_ += sent;
  }
  out_.clear();
  written_ = 0;
  return true;
}

bool Channel::receive() {
  std::array<char, 1 << 16> buffer;
  while (true) {
    const ssize_t got = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got <= 0) return got < 0 && errno == EAGAIN;
    in_.append(buffer.data(), got);
    if (std::cmp_less(got, buffer.size())) return true;
  }
}

std::optional<std::string> Channel::next() {
  u64 size = 0;
  if (in_.copy(reinterpret_cast<char*>(&size), sizeof size) < sizeof size ||
      in_.size() - sizeof size < size)
    return {};
  std::string message = in_.substr(sizeof size, size);
  in_.erase(0, sizeof size + size);
  if (in_.empty()) in_.shrink_to_fit();
  return message;
}

void wait_for(std::span<pollfd> sources, Clock::time_point deadline, bool expecting) {
  using namespace std::chrono_literals;
  for (const auto limit = std::min(deadline, Clock::now() + 200us);
       expecting && Clock::now() < limit; std::this_thread::yield()) {
    if (poll(sources.data(), sources.size(), 0) > 0) return;
  }
  const auto now = Clock::now();
  const auto wait = std::clamp(deadline, now, now + 1h) - now;
  poll(sources.data(), sources.size(),
       static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count()));
}

}  // namespace cudaext
