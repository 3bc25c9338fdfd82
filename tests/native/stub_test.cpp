#include "remote/stub.h"

#include "matchers.h"
#include "support/dump_file.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

std::string notice(const std::string& stop) { return frame_packet("Stop:" + stop, '%'); }

/// Process 0x2a, known to gdb. Its service thread runs and its focus thread is stopped.
class Protocol : public testing::Test {
 protected:
  void SetUp() override {
    stub.prepare(0x2a, false, false);
    stub.announce();
    ASSERT_EQ(tick(), notice("T05library:;thread:p2a.1;"));
    ASSERT_EQ(ask("vStopped"), "OK");
    ASSERT_EQ(ask("vCont;c:p2a.1"), "OK");
    ASSERT_EQ(tick(), notice("T05library:;thread:p2a.2;"));
    ASSERT_EQ(ask("vStopped"), "OK");
  }
  std::string ask(const std::string& payload) {
    stub.handle(payload);
    PacketStream replies;
    replies.feed(std::exchange(sent, {}));
    return replies.next().value();
  }
  std::string tick() {
    stub.tick();
    const std::string said = std::exchange(sent, {});
    const size_t pc = said.find(";10:");
    return pc == std::string::npos ? said : frame_packet(said.substr(1, pc), '%');
  }
  bool pc_is(u64 pc) {
    return ask("g").substr(16 * size_t{host::remote::kPc}, 16) == to_hex(bytes_of(pc));
  }

  Workspace workspace;
  std::string sent;
  Stub stub{workspace, [this](std::string_view bytes) { sent += bytes; }};
};

TEST_F(Protocol, AcknowledgesUntilToldNotToAndAgainAfterAHangUp) {
  stub.handle("QStartNoAckMode");
  stub.handle("qAttached");
  stub.hang_up();
  stub.handle("qUnheardOf");
  EXPECT_EQ(sent, "+$OK#9a$0#30+$#00");
}

TEST_F(Protocol, RefusesWhatItCannotDo) {
  for (const char* packet : {"mxyz", "m1000,4", "M1000,1:00", "P10=00", "vRun;"}) {
    EXPECT_EQ(ask(packet), "E01") << packet;
  }
}

TEST_F(Protocol, NeverRefusesToResume) {
  EXPECT_THROW(stub.handle("vCont;x"), FormatError);
  EXPECT_EQ(sent, "+$OK#9a");
}

TEST_F(Protocol, NotifiesOfOneStopAndKeepsTheNextForVStopped) {
  ask("vCont;c");
  ask("vCont;t");
  EXPECT_EQ(tick(), notice("T00thread:p2a.1;"));
  EXPECT_EQ(tick(), "");
  EXPECT_EQ(ask("vStopped"), "T00thread:p2a.2;10:001000000000007c;");
  EXPECT_EQ(ask("vStopped"), "OK");
}

TEST_F(Protocol, AFailureThatNobodyHeardOfEndsWithItsProcess) {
  ask("vCont;c");
  stub.report_failure();
  tick();
  ask("vStopped");
  ask("D;2a");
  SetUp();
  ask("vCont;c");
  EXPECT_EQ(tick(), "");
  EXPECT_TRUE(stub.focus_runs());
}

TEST_F(Protocol, CtrlCStopsTheFocusThreadWithSigint) {
  ask("vCont;c");
  ASSERT_TRUE(stub.focus_runs());
  ask("vCtrlC");
  EXPECT_EQ(tick(), notice("T02thread:p2a.2;"));
}

TEST_F(Protocol, ServiceThreadStopsForWorkOnceGdbHasItsBreakpointThere) {
  workspace.service_requested = true;
  EXPECT_EQ(tick(), "");
  ask("Z0," + to_hex(host::kServicePc) + ",1");
  EXPECT_EQ(tick(), notice("T05swbreak:;thread:p2a.1;"));
  ask("vStopped");
  ask("Hgp2a.1");
  EXPECT_TRUE(pc_is(host::kServicePc));
  ask("vCont;s:p2a.1");
  EXPECT_EQ(tick(), notice("T05thread:p2a.1;"));
  EXPECT_TRUE(pc_is(host::kServicePc + 1));
}

TEST_F(Protocol, DetachTakesThreadsAndBreakpointsAway) {
  ask("Z0,100,1");
  EXPECT_EQ(ask("qfThreadInfo"), "mp2a.1,p2a.2");
  EXPECT_EQ(ask("D;2a"), "OK");
  EXPECT_TRUE(stub.said.detached);
  EXPECT_EQ(ask("qfThreadInfo"), "l");
  EXPECT_THAT(workspace.breakpoints.addresses(), IsEmpty());
}

TEST_F(Protocol, ShowsADumpsGuiltyThreadButNeitherRunsNorChangesIt) {
  Target target(workspace, dump_file("call_fault"));
  stub.set_target(&target);
  const u64 pc = target.focus().view()->pc();
  EXPECT_TRUE(pc_is(pc));
  EXPECT_THAT(ask("g"), testing::StartsWith("xxxxxxxxxxxxxxxx"));
  EXPECT_EQ(ask("m" + to_hex(pc) + ",2"), "9090");
  EXPECT_EQ(ask("m" + to_hex(host::kBuiltins) + ",4"), "09000000");
  EXPECT_EQ(ask("M" + to_hex(host::kParameters + 0x210) + ",1:00"), "E01");

  EXPECT_EQ(ask("vCont;c:p2a.2"), "OK");
  EXPECT_EQ(tick(), notice("T00thread:p2a.2;"));
  EXPECT_EQ(stub.take_cause(), Stop::Cause::kDump);
}

}  // namespace
}  // namespace cudaext::test
