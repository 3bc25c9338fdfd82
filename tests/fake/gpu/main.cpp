// fake-gpu SOCKET: serves applications and their debuggers until stdin closes. It never blocks on
// a client, since gdb may stop one halfway through a message.

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <iostream>

#include "gpu/gpu.h"

namespace fake {
namespace {

struct Connection {
  int socket = -1;
  std::string in, out;
  std::function<void()> on_close;

  /// Returns false once the peer has gone.
  bool receive() {
    static std::array<char, 1 << 16> chunk;
    ssize_t size = 0;
    while ((size = read(socket, chunk.data(), chunk.size())) > 0) in.append(chunk.data(), size);
    return size < 0 && (errno == EAGAIN || errno == EINTR);
  }

  void send(std::string_view more = {}) {
    out += more;
    if (out.empty()) return;
    const ssize_t size = ::send(socket, out.data(), out.size(), MSG_NOSIGNAL);
    if (size > 0) out.erase(0, size);
  }
};

class Server {
 public:
  Server(int listener, u32 devices) : listener_(listener), devices_(devices) {}

  void run() {
    for (bool busy = false; wait(busy);) {
      for (int socket = 0;
           (socket = accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        connections_.push_back(std::make_shared<Connection>());
        connections_.back()->socket = socket;
      }
      connections_.remove_if([this](const auto& connection) { return !service(connection); });
      pair_up();
      busy = false;
      for (const auto& [pid, gpu] : applications_) busy |= gpu->advance();
    }
  }

 private:
  /// Returns false when it is time to exit.
  bool wait(bool busy) const {
    std::vector<pollfd> watched = {{STDIN_FILENO, POLLIN, 0}, {listener_, POLLIN, 0}};
    for (const auto& connection : connections_) {
      watched.push_back({connection->socket, POLLIN, 0});
      if (!connection->out.empty()) watched.back().events |= POLLOUT;
    }
    poll(watched.data(), watched.size(), busy ? 0 : -1);
    char ignored = 0;
    return watched[0].revents == 0 || read(STDIN_FILENO, &ignored, 1) > 0;
  }

  bool service(const std::shared_ptr<Connection>& connection) {
    if (!connection->receive()) {
      close(connection->socket);
      connection->socket = -1;
      if (connection->on_close) connection->on_close();
      return false;
    }
    connection->send();
    const auto request = value_at<Request>(connection->in);
    if (connection->in.size() < sizeof request + request.size) return true;
    const Call call{
        request, connection->in.substr(sizeof request),
        [connection](u32 result, u64 value, std::string_view data) {
          connection->out += bytes_of(Reply{result, static_cast<u32>(data.size()), value});
          connection->send(data);
        }};
    connection->in.clear();
    try {
      request.role == Role::kDebugger ? from_debugger(*connection, call)
                                      : from_application(*connection, call);
    } catch (const Refusal& refusal) {
      call.reply(refusal.result);
    } catch (const std::exception& error) {
      std::cerr << "fake-gpu: " << request.name.data() << " failed: " << error.what() << '\n';
      call.reply(request.role == Role::kDebugger ? u32{CUDBG_ERROR_INTERNAL} : u32{kUnknown});
    }
    return true;
  }

  void from_application(Connection& connection, const Call& call) {
    const u32 pid = call.request.pid;
    if (std::string_view(call.request.name.data()) != "hello") {
      require(applications_.contains(pid), kNotInitialized);
      return serve_application(*applications_[pid], call);
    }
    const auto gpu = applications_[pid] = std::make_shared<Gpu>(call[0], devices_);
    gpu->eager = call[1] != 0;
    gpu->client_pid = call[2];
    gpu->session = call[3];
    // The debugger keeps its share of the state, since it may ask about a process that has died.
    connection.on_close = [this, pid, gpu] {
      for (const auto& [id, context] : gpu->contexts) gpu->cancel(id);
      if (gpu->motion) gpu->advance();
      if (const auto known = applications_.find(pid);
          known != applications_.end() && known->second == gpu)
        applications_.erase(known);
    };
    call.reply(kSuccess, devices_,
               "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(gpu->memory.file()));
  }

  void from_debugger(Connection& connection, const Call& call) {
    const u32 pid = call.request.pid;
    const std::string_view name = call.request.name.data();
    if (name == "initialize") {
      forget_debugger(pid);
      Debugger& debugger = debuggers_[pid];
      debugger.session = call[0];
      if (call[1] != 0) debugger.withheld = call[2];
      debugger.gpu = std::make_shared<Gpu>(0, devices_);
      debugger.notify = [&connection] { connection.send("!"); };
      connection.on_close = [this, pid, &connection] {
        if (lifelines_[pid] == &connection) forget_debugger(pid, &Gpu::lose_debugger);
      };
      lifelines_[pid] = &connection;
      return call.reply();
    }
    require(debuggers_.contains(pid), CUDBG_ERROR_UNINITIALIZED);
    if (name != "finalize") return serve_debugger(debuggers_[pid], call);
    forget_debugger(pid);
    call.reply();
  }

  void forget_debugger(u32 pid, void (Gpu::*leave)() = &Gpu::release) {
    if (!debuggers_.contains(pid)) return;
    Debugger& debugger = debuggers_[pid];
    if (debugger.gpu->debugger == &debugger) (*debugger.gpu.*leave)();
    debuggers_.erase(pid);
  }

  void pair_up() {
    for (const auto& [pid, gpu] : applications_) {
      const auto found = debuggers_.find(gpu->client_pid);
      if (gpu->debugger != nullptr || found == debuggers_.end()) continue;
      Debugger& debugger = found->second;
      if (debugger.session != gpu->session || debugger.gpu->debugger != nullptr ||
          (gpu->attaching && (!debugger.stub_ready || gpu->locked)))
        continue;
      debugger.gpu = gpu;
      debugger.detaching = false;
      gpu->adopt(debugger);
    }
  }

  int listener_;
  u32 devices_;
  std::list<std::shared_ptr<Connection>> connections_;
  std::map<u32, std::shared_ptr<Gpu>> applications_;
  std::map<u32, Debugger> debuggers_;
  std::map<u32, Connection*> lifelines_;  ///< The connection of each debugger's current session.
};

}  // namespace
}  // namespace fake

int main(int argc, char** argv) {
  sockaddr_un address{AF_UNIX, {}};
  if (argc != 2 || strlen(argv[1]) >= sizeof address.sun_path) {
    std::cerr << "usage: fake-gpu SOCKET (a path of at most 107 bytes)\n";
    return 2;
  }
  std::memcpy(address.sun_path, argv[1], strlen(argv[1]));
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    perror(argv[1]);
    return 1;
  }
  const char* devices = getenv("FAKE_CUDA_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  std::cout << "ready" << std::endl;
  fake::Server(listener, devices != nullptr ? strtoul(devices, nullptr, 10) : 1).run();
  unlink(argv[1]);
}
