#include "session/engine.h"

#include "matchers.h"
#include "support/dump_file.h"
#include "support/remote_client.h"
#include "support/scratch_directory.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

class EngineThread : public testing::Test {
 protected:
  void open(const std::string& name) {
    engine.post([&] { engine.open_dump(dump_file(name)); }).get();
  }
  std::string why_no_target() {
    return engine.post([&] { return complaint<Unavailable>([&] { engine.target(); }); }).get();
  }

  const std::string read_thread_index = "m" + to_hex(host::kBuiltins) + ",4";
  ScratchDirectory directory;
  Engine engine{directory.path};
};

TEST_F(EngineThread, OnlyADriverFailureEndsGpuDebugging) {
  open("call_fault");
  RemoteClient gdb(engine.socket_path());
  EXPECT_THROW(engine.post([] { throw Unavailable("no such lane"); }).get(), Unavailable);
  EXPECT_EQ(gdb.ask("m0,4"), "E01");
  EXPECT_EQ(gdb.ask(read_thread_index), "09000000");

  EXPECT_THROW(engine.post([] { throw DriverStalled("no answer"); }).get(), DriverStalled);
  EXPECT_THAT(why_no_target(), HasSubstr("has ended for this run: no answer"));
  EXPECT_EQ(gdb.ask(read_thread_index), "E01");

  open("call_fault");
  EXPECT_EQ(gdb.ask(read_thread_index), "09000000");
}

TEST_F(EngineThread, NotifiesGdbOfAStopThatPostedWorkHasQueued) {
  RemoteClient gdb(engine.socket_path());
  ASSERT_EQ(gdb.ask("QStartNoAckMode"), "OK");
  engine.post([&] {
    engine.stub.prepare(7, false, false);
    engine.stub.announce();
  });
  EXPECT_EQ(gdb.receive(), frame_packet("Stop:T05library:;thread:p7.1;", '%'));
}

TEST_F(EngineThread, PacketsNeverSeePostedWorkHalfDone) {
  constexpr u32 kRounds = 300;
  open("saxpy");
  // Each piece of work passes through having no focus, and leaves it on thread 3 or 4.
  const auto refocus = [&](u32 lane) {
    Target& target = engine.target();
    target.focus().clear();
    std::this_thread::yield();
    target.select({target.device().warps().front().id, lane});
    return engine.workspace.breakpoints.addresses().size();
  };
  engine.post([&] { refocus(3); }).get();

  auto conversation = std::async(std::launch::async, [&] {
    RemoteClient gdb(engine.socket_path());
    for (u64 round = 0; round < kRounds; ++round) {
      ASSERT_EQ(gdb.ask("Z0," + to_hex(16 * round) + ",1"), "OK");
      ASSERT_THAT(gdb.ask(read_thread_index), testing::AnyOf("03000000", "04000000"));
    }
    // Hanging up takes the breakpoints away, so they are counted first.
    EXPECT_EQ(engine.post([&] { return refocus(3); }).get(), kRounds);
  });
  for (u32 lane = 3; conversation.wait_for(Seconds(0)) != std::future_status::ready; lane ^= 7) {
    engine.interrupt();
    EXPECT_LE(engine.post([&, lane] { return refocus(lane); }).get(), kRounds);
  }
  conversation.get();
}

}  // namespace
}  // namespace cudaext::test
