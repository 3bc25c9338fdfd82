#include "driver/client.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace fake {
namespace {

bool connect_to_daemon(int socket) {
  sockaddr_un address{AF_UNIX, {}};
  environment("FAKE_CUDA_SOCKET").copy(address.sun_path, sizeof address.sun_path - 1);
  return address.sun_path[0] != 0 &&
         TEMP_FAILURE_RETRY(
             connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof address)) == 0;
}

bool transmit(int socket, std::string_view data) {
  while (!data.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(send(socket, data.data(), data.size(), MSG_NOSIGNAL));
    if (size <= 0) return false;
    data.remove_prefix(size);
  }
  return true;
}

}  // namespace

std::string_view environment(const char* name) {
  const char* value = getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

bool receive(int socket, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(read(socket, static_cast<char*>(data) + done, size - done));
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

std::optional<Answer> exchange(Role role, std::string_view name, const Arguments& arguments,
                               std::string_view data, int* keep) {
  Request request{{},
                  role,
                  static_cast<u32>(getpid()),
                  static_cast<u32>(gettid()),
                  static_cast<u32>(data.size()),
                  arguments};
  name.copy(request.name.data(), request.name.size() - 1);
  const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::optional<Answer> answer;
  Reply reply;
  if (connect_to_daemon(connection) && transmit(connection, bytes_of(request)) &&
      transmit(connection, data) && receive(connection, &reply, sizeof reply)) {
    answer = {reply.result, reply.value, std::string(reply.size, 0)};
    if (!receive(connection, answer->data.data(), reply.size)) answer.reset();
  }
  if (keep != nullptr && answer && answer->result == 0) {
    *keep = connection;
  } else {
    close(connection);
  }
  return answer;
}

}  // namespace fake
