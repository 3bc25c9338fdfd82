#include "host/host_process.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "symbols/host_abi.h"
#include "util/file.h"

namespace cudaext {
namespace {

constexpr size_t kLargestRegisterSet = 1 << 16;

size_t transfer(int thread, __ptrace_request request, u32 set, std::span<u8> contents) {
  iovec buffer{contents.data(), contents.size()};
  return ptrace(request, thread, static_cast<long>(set), &buffer) == 0 ? buffer.iov_len : 0;
}

/// A thread that we have stopped. It gets its registers back, and runs on, when this ends.
class Seized {
 public:
  Seized(int pid, Seconds timeout) : pid_(pid), timeout_(timeout) {
    if (ptrace(PTRACE_SEIZE, pid, nullptr, nullptr) != 0)
      throw_errno("cannot reach process " + std::to_string(pid));
  }
  Seized(const Seized&) = delete;
  Seized& operator=(const Seized&) = delete;
  ~Seized() {
    if (running_) interrupt();
    for (auto& [set, contents] : saved_) transfer(pid_, PTRACE_SETREGSET, set, contents);
    ptrace(PTRACE_DETACH, pid_, nullptr, static_cast<long>(signal_));
  }

  bool interrupt() {
    ptrace(PTRACE_INTERRUPT, pid_, nullptr, nullptr);
    return wait();
  }

  bool call(u64 function) {
    for (const u32 set : {u32{NT_PRSTATUS}, host::kVectorRegisters}) {
      Bytes contents(kLargestRegisterSet);
      contents.resize(transfer(pid_, PTRACE_GETREGSET, set, contents));
      if (contents.empty()) return false;
      saved_[set] = contents;
    }
    auto registers = Reader(saved_[NT_PRSTATUS], "a thread's registers").get<user_regs_struct>();
    // It returns to address 0, and we catch the fault.
    if (ptrace(PTRACE_POKEDATA, pid_, host::prepare_call(registers, function), 0L) != 0)
      return false;
    transfer(pid_, PTRACE_SETREGSET, NT_PRSTATUS, bytes_of(registers));
    do {
      ptrace(PTRACE_CONT, pid_, nullptr, static_cast<long>(std::exchange(signal_, 0)));
      running_ = true;
      if (!wait()) return false;
    } while (signal_ != SIGSEGV);
    signal_ = 0;
    transfer(pid_, PTRACE_GETREGSET, NT_PRSTATUS, bytes_of(registers));
    return host::program_counter(registers) == 0;
  }

 private:
  bool wait() {
    for (const auto limit = Clock::now() + timeout_; Clock::now() < limit;) {
      int status = 0;
      const pid_t found = waitpid(pid_, &status, WNOHANG | __WALL);
      if (found != 0) {
        running_ = false;
        signal_ = found > 0 && WIFSTOPPED(status) && status >> 16 == 0 ? WSTOPSIG(status) : 0;
        return found > 0 && WIFSTOPPED(status);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return false;
  }

  int pid_;
  Seconds timeout_;
  bool running_ = true;
  int signal_ = 0;
  std::map<u32, Bytes> saved_;
};

/// `test` is given each thread's folder in /proc. A process that has gone has none.
template <typename Test>
bool any_thread(u32 pid, Test test) {
  const std::string tasks = "/proc/" + std::to_string(pid) + "/task";
  std::error_code gone;
  for (std::filesystem::directory_iterator task(tasks, gone), end; !gone && task != end;
       task.increment(gone)) {
    if (test(task->path())) return true;
  }
  return false;
}

}  // namespace

bool has_unseen_interrupt(u32 pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  for (std::string word; status >> word;) {
    u64 pending = 0;
    if (word == "ShdPnd:" && status >> std::hex >> pending && (pending >> (SIGINT - 1) & 1) != 0)
      return true;
  }
  // A traced thread that has taken a signal shows it in its last field, until that is collected.
  return any_thread(pid, [](const std::filesystem::path& thread) {
    std::string line;
    std::getline(std::ifstream(thread / "stat"), line);
    return line.ends_with(" " + std::to_string(SIGINT));
  });
}

bool has_ended(u32 pid) {
  return !any_thread(pid, [](const std::filesystem::path& thread) {
    return access((thread / "exe").c_str(), F_OK) == 0 || errno != ENOENT;
  });
}

bool is_traced(int pid) {
  std::ifstream status("/proc/" + std::to_string(pid) + "/status");
  int tracer = 0;
  for (std::string word; status >> word;) {
    if (word == "TracerPid:") status >> tracer;
  }
  return tracer != 0;
}

Bytes read_vector_registers(int thread) {
  Bytes contents(kLargestRegisterSet);
  contents.resize(transfer(thread, PTRACE_GETREGSET, host::kVectorRegisters, contents));
  return contents;
}

void write_vector_registers(int thread, Bytes contents) {
  transfer(thread, PTRACE_SETREGSET, host::kVectorRegisters, contents);
}

void call_in_process(int pid, u64 function, Seconds timeout) {
  Seized thread(pid, timeout);
  if (!thread.interrupt() || !thread.call(function)) {
    throw Error("a call in process " + std::to_string(pid) + " did not return");
  }
}

}  // namespace cudaext
