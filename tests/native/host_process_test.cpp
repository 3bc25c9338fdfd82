#include "host/host_process.h"

#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include "host/host_library.h"
#include "matchers.h"

namespace cudaext::test {
namespace {

volatile char calls = 0;
// These interrupt the child anywhere, even inside a sanitizer's runtime.
__attribute__((no_sanitize("thread"))) void count_call() { calls = calls + 1; }
__attribute__((no_sanitize("thread"))) void never_return() {
  while (calls >= 0) continue;
}

/// A child that blocks SIGINT, and answers each byte that it reads with its value of `calls`.
class HostProcess : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    child = fork();
    if (child == 0) serve();
    close(ends[1]);
    ASSERT_EQ(calls_in_child(), 0);
  }
  void TearDown() override {
    close(ends[0]);
    if (child > 0 && kill(child, SIGKILL) == 0) waitpid(child, nullptr, 0);
  }
  [[noreturn]] void serve() {
    close(ends[0]);
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, nullptr);
    for (char byte = 0; read(ends[1], &byte, 1) == 1;) {
      byte = calls;
      send(ends[1], &byte, 1, MSG_NOSIGNAL);
    }
    _exit(0);
  }
  int calls_in_child() {
    u8 byte = 0;
    return send(ends[0], &byte, 1, MSG_NOSIGNAL) == 1 && read(ends[0], &byte, 1) == 1 ? byte : -1;
  }

  std::array<int, 2> ends{-1, -1};
  pid_t child = 0;
};

TEST_F(HostProcess, RunsACallAndGoesBackToWhatItWasDoing) {
  call_in_process(child, reinterpret_cast<u64>(&count_call), Seconds(60));
  EXPECT_EQ(calls_in_child(), 1);
}

TEST_F(HostProcess, IsTakenOutOfACallThatDoesNotReturn) {
  const auto call = [&] {
    call_in_process(child, reinterpret_cast<u64>(&never_return), Seconds(0.5));
  };
  EXPECT_THAT(complaint<Error>(call), HasSubstr("did not return"));
  EXPECT_EQ(calls_in_child(), 0);
}

TEST_F(HostProcess, ShowsAPendingCtrlC) {
  EXPECT_FALSE(has_unseen_interrupt(child));
  kill(child, SIGINT);
  EXPECT_TRUE(has_unseen_interrupt(child));
}

TEST(HostLibrary, ExportsAreWhereTheLoaderPutThemAndImportsAreLeftOut) {
  Dl_info zlib{};
  ASSERT_NE(dladdr(zlibVersion(), &zlib), 0);
  const u64 offset =
      reinterpret_cast<u64>(dlsym(RTLD_DEFAULT, "gzread")) - reinterpret_cast<u64>(zlib.dli_fbase);
  EXPECT_THAT(exported_symbols(zlib.dli_fname, {"gzread", "malloc", "absent"}),
              ElementsAre(testing::Pair("gzread", offset)));
  EXPECT_FALSE(embeds_gpu_code(zlib.dli_fname));
}

}  // namespace
}  // namespace cudaext::test
