#pragma once

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "matchers.h"
#include "session/attachment.h"
#include "support/scratch_directory.h"

namespace cudaext::test {

/// A process whose standard input and output are ours. It is killed when this ends.
class Child {
 public:
  explicit Child(std::vector<std::string> words) {
    std::array<int, 2> in{};
    std::array<int, 2> out{};
    if (pipe2(in.data(), O_CLOEXEC) != 0 || pipe2(out.data(), O_CLOEXEC) != 0) throw_errno("pipe");
    const Descriptor its_input(in[0], "");
    const Descriptor its_output(out[1], "");
    input_ = {in[1], ""};
    output_ = {out[0], ""};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, in[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, out[1], STDOUT_FILENO);
    std::vector<char*> line(words.size() + 1);
    std::ranges::transform(words, line.begin(), [](std::string& word) { return word.data(); });
    const int error = posix_spawn(&pid_, line[0], &files, nullptr, line.data(), environ);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw Error("cannot start " + words[0]);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (status()) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  u32 pid() const { return pid_; }
  std::string read_line() const {
    std::string line;
    for (char letter = 0; read(output_.get(), &letter, 1) == 1 && letter != '\n';) line += letter;
    return line;
  }
  void let_go() const { input_.write(Bytes{'\n'}); }
  /// As waitpid gives it, once the process has ended.
  std::optional<int> status() {
    if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) status_ = status;
    return status_;
  }

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
  Descriptor input_, output_;
};

/// tests/traces/replayed.cu, about to start: on the fake driver, or with CUDAEXT_REAL_GPU on a GPU.
class CudaProgram : public testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe)
  static bool on_real_gpu() { return getenv("CUDAEXT_REAL_GPU") != nullptr; }
  void start_program(long far = 100) {
    if (!on_real_gpu()) {
      const std::string socket = directory.path + "/fake";
      setenv("FAKE_CUDA_SOCKET", socket.c_str(), 1);
      setenv("FAKE_CUDA_NVDISASM", SOURCE_DIRECTORY "/build/deps/bin/nvdisasm", 0);
      fake.emplace(std::vector<std::string>{BUILD_DIRECTORY "/fake/fake-gpu", socket});
      ASSERT_EQ(fake->read_line(), "ready");
    }
    program.emplace(std::vector<std::string>{
        BUILD_DIRECTORY "/cuda-program",
        on_real_gpu() ? "libcuda.so.1" : BUILD_DIRECTORY "/fake/libcuda.so.1",
        SOURCE_DIRECTORY "/tests/traces/replayed.cubin", std::to_string(far)});
    std::istringstream(program->read_line()) >> libcuda.base >> libcuda.path;
  }
  // NOLINTEND(concurrency-mt-unsafe)

  ScratchDirectory directory;
  std::optional<Child> fake, program;
  DriverInProcess libcuda;
};

/// The same under run control, in this process, with no gdb.
class DebuggedProgram : public CudaProgram {
 protected:
  void start(long far = 100) {
    start_program(far);
    memory = ProcessMemory(program->pid());
    attachment.emplace(libcuda, memory, workspace, target, watch, wake.get());
    attachment->rehearse();
    attachment->start();
    program->let_go();
  }
  RunControl& control() const { return *target->control(); }

  /// Serves the driver until there is a stop, or `done`, or the program has ended.
  std::optional<Stop> run(const std::function<bool()>& done = [] { return false; }) {
    for (const auto limit = Clock::now() + Seconds(60); Clock::now() < limit;) {
      try {
        target->live().connect();
        if (done()) return {};
        if (const auto stop = control().tick(RunControl::Service::kStopped)) return stop;
      } catch (const DriverError&) {
        if (memory.lives()) throw;
      }
      if (program->status()) return {};
      pollfd event{wake.get(), POLLIN, 0};
      eventfd_t unused = 0;
      if (poll(&event, 1, 1) > 0) eventfd_read(wake.get(), &unused);
    }
    throw Error("the program neither stops nor ends");
  }

  /// Runs to a breakpoint at that offset in the kernel, which is set as the kernel is loaded.
  std::optional<Stop> run_to(u64 offset, const std::vector<Bytes>& conditions = {}) {
    control().proceed(0);
    const auto loaded = [&] {
      control().events().pump();
      for (const auto& module : workspace.catalog.modules()) {
        for (const Function& function : module->functions()) {
          if (function.name == "replayed") entry = module->address_of(function.code.low);
        }
      }
      return entry != 0;
    };
    run(loaded);
    workspace.breakpoints.insert(entry + offset, conditions);
    workspace.breakpoints.set_user_sites({{entry + offset, {!conditions.empty(), {}}}});
    return run();
  }

  Workspace workspace;
  ProcessMemory memory;
  CallWatch watch;
  Descriptor wake{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd"};
  std::optional<Attachment> attachment;
  std::unique_ptr<Target> target;
  u64 entry = 0;
};

}  // namespace cudaext::test
