// cudaext-engine PID: debugs the GPUs of one process for the gdb that has started it.

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "link/server.h"

namespace {

using cudaext::Server;

void close_gdbs_files() {
  std::vector<int> inherited;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    inherited.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : inherited) {
    if (descriptor > Server::kMemory) close(descriptor);
  }
}

/// The driver reaches its program through an abstract socket, which a container keeps to itself.
/// Without the right to go there, the driver's own failure is reported later.
void join_network_of(const std::string& pid) {
  const std::string theirs = "/proc/" + pid + "/ns/net";
  std::error_code unknown;
  if (std::filesystem::equivalent(theirs, "/proc/self/ns/net", unknown) || unknown) return;
  const int file = open(theirs.c_str(), O_RDONLY | O_CLOEXEC);
  setns(file, CLONE_NEWNET);
  close(file);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || fcntl(Server::kChannel, F_SETFD, FD_CLOEXEC) != 0 ||
      fcntl(Server::kMemory, F_SETFD, FD_CLOEXEC) != 0) {
    std::cerr << "cudaext-engine is started by cudaext's gdb plugin.\n";
    return 2;
  }
  close_gdbs_files();
  join_network_of(argv[1]);
  Server({Server::kChannel, "channel"},
         {static_cast<cudaext::u32>(std::stoul(argv[1])), {Server::kMemory, "memory"}})
      .run();
} catch (const std::exception& error) {
  std::cerr << "cudaext-engine: " << error.what() << '\n';
  return 1;
}
