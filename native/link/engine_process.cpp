#include "link/engine_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "link/server.h"

namespace cudaext {
namespace {

/// Above the numbers that the child will know its descriptors by.
Descriptor lifted(const Descriptor& file) {
  return {fcntl(file.get(), F_DUPFD_CLOEXEC, Server::kMemory + 1), "cannot start the engine"};
}

}  // namespace

EngineProcess::EngineProcess(const std::string& executable, u32 program) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("cannot start the engine");
  channel_.emplace(Descriptor(ends[0], ""));
  const Descriptor theirs = lifted({ends[1], ""});
  const Descriptor memory = lifted(ProcessMemory(program).descriptor());

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.get(), Server::kChannel);
  posix_spawn_file_actions_adddup2(&files, memory.get(), Server::kMemory);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO);
  // What ends gdb, or its whole group, must leave the engine time to let go of the program.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t ignored;
  sigemptyset(&ignored);
  for (const int signal : {SIGINT, SIGHUP, SIGPIPE, SIGTERM}) sigaddset(&ignored, signal);
  posix_spawnattr_setsigmask(&attributes, &ignored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  std::string path = executable;
  std::string argument = std::to_string(program);
  const std::array<char*, 3> arguments = {path.data(), argument.data(), nullptr};
  const int error =
      posix_spawn(&pid_, path.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  errno = error;
  if (error != 0) throw_errno("cannot start " + executable);
}

EngineProcess::~EngineProcess() {
  // gdb reaps any child. But while the channel is open, the id is still the engine's.
  if (pollfd end{channel_->descriptor(), POLLRDHUP, 0}; !reaped_ && poll(&end, 1, 0) == 0)
    kill(pid_, SIGKILL);
  reap(Seconds(0.5));
}

std::optional<int> EngineProcess::reap(Seconds patience) {
  for (const auto limit = Clock::now() + patience; !reaped_ && Clock::now() < limit;) {
    int status = 0;
    const pid_t found = waitpid(pid_, &status, WNOHANG);
    reaped_ = found != 0;
    if (found > 0) return status;
    if (!reaped_) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return {};
}

std::string EngineProcess::how_it_ended() {
  const std::optional<int> status = reap(Seconds(0.2));
  if (!status) return "has died";
  if (WIFSIGNALED(*status)) return "has died of signal " + std::to_string(WTERMSIG(*status));
  return "has exited with status " + std::to_string(WEXITSTATUS(*status));
}

}  // namespace cudaext
