#include "link/link.h"

#include <sys/select.h>
#include <sys/timerfd.h>

#include "debugged_program.h"
#include "support/dump_file.h"
#include "support/remote_client.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

template <typename Result = void, typename... Arguments>
Result ask(Link& link, const char* name, Arguments... arguments) {
  const std::string reply = link.ask(name, pack(std::tuple(arguments...)));
  if constexpr (!std::is_void_v<Result>) return unpack<Result>(reply);
}

std::string read_thread_index() { return "m" + to_hex(host::kBuiltins) + ",4"; }

class InPlace : public testing::Test {
 protected:
  void open(const std::string& name) {
    const Descriptor file = dump_file(name);
    ask(link, "open_dump", "/proc/self/fd/" + std::to_string(file.get()));
  }
  ScratchDirectory directory;
  Link link;
  RemoteClient gdb{link.listen(directory.path)};
};

TEST_F(InPlace, ARequestsErrorKeepsItsKindAndEndsNothing) {
  open("call_fault");
  EXPECT_THROW(ask(link, "select", std::optional(LaneId{{0, 99, 63}, 0})), Unavailable);
  EXPECT_EQ(gdb.ask("m0,4"), "E01");
  EXPECT_EQ(gdb.ask(read_thread_index()), "09000000");
  EXPECT_EQ(ask<std::optional<Fault>>(link, "fault").value().lane.lane, 9U);
}

TEST_F(InPlace, PacketsNeverSeeARequestHalfDone) {
  open("saxpy");
  const WarpId warp =
      ask<std::vector<std::pair<Warp, u32>>>(link, "warps", Filter{}, u64{1}).at(0).first.id;
  ask(link, "select", std::optional(LaneId{warp, 3}));
  auto conversation = std::async(std::launch::async, [&] {
    for (int round = 0; round < 300; ++round)
      ASSERT_THAT(gdb.ask(read_thread_index()), testing::AnyOf("03000000", "04000000"));
  });
  for (u32 lane = 3; conversation.wait_for(Seconds(0)) != std::future_status::ready; lane ^= 7)
    ask(link, "select", std::optional(LaneId{warp, lane}));
  conversation.get();
}

/// An engine's process, whose two threads gdb has been told of and has resumed.
class Apart : public CudaProgram {
 protected:
  void SetUp() override {
    start_program();
    link.with_relay([&](Relay& relay) {
      relay.start(BUILD_DIRECTORY "/python/cudaext-engine", program->pid());
    });
    link.tell("configure", pack(std::tuple(Wishes{.timeout = 2})));
    link.tell("rehearse", pack(std::tuple(libcuda)));
    ask(link, "start");
    ASSERT_EQ(gdb.ask("QStartNoAckMode"), "OK");
    link.with_relay([](Relay& relay) { relay.hand_over(); });
    ask(link, "present", u32{7}, false, false);
    for (const char* resume : {"vCont;c:p7.1", "vCont;c:p7.2"}) {
      ASSERT_EQ(gdb.ask("vStopped"), "OK");
      ASSERT_EQ(gdb.ask(resume), "OK");
      ask<std::vector<ModuleRow>>(link, "modules");  // By now it has sent the next stop.
    }
  }
  void signal_engine(int signal) { kill(static_cast<pid_t>(link.status().pid), signal); }

  Link link;
  RemoteClient gdb{link.listen(directory.path)};
};

TEST_F(Apart, WhenItDiesTheConversationGoesOn) {
  signal_engine(SIGKILL);
  EXPECT_THAT(gdb.receive(), HasSubstr("%Stop:T00thread:p7.2;"));
  EXPECT_EQ(link.status().failure, "cudaext's engine has died of signal 9");
  EXPECT_EQ(gdb.ask("qfThreadInfo"), "mp7.1,p7.2");
  EXPECT_THAT(ask<Work>(link, "work", false).warnings, ElementsAre(HasSubstr("has died")));
}

TEST_F(Apart, AGdbThatOverlooksTheProgramsEndIsGivenAStop) {
  kill(static_cast<pid_t>(program->pid()), SIGKILL);
  for (int tries = 0; tries < 6000 && !program->status(); ++tries) usleep(10'000);
  EXPECT_THAT(gdb.receive(), HasSubstr("%Stop:T00thread:p7.2;"));
  EXPECT_EQ(link.status().pid, 0U);
  EXPECT_EQ(gdb.ask("qfThreadInfo"), "mp7.1,p7.2");
}

/// gdb has stopped the GPU's threads, and this thread then waits as gdb's would.
class Held : public Apart {
 protected:
  void SetUp() override {
    Apart::SetUp();
    ASSERT_EQ(gdb.ask("Z0," + to_hex(host::kServicePc) + ",1"), "OK");
    ASSERT_EQ(gdb.ask("vCont;t"), "OK");
    ask<std::vector<ModuleRow>>(link, "modules");
    while (gdb.ask("vStopped") != "OK") continue;
  }
  /// Waits in select until the stub speaks, or for longer than its patience.
  bool hears_in_select(bool with_timeout) {
    const Descriptor timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot create a timer");
    const itimerspec limit{{}, {5, 0}};
    timerfd_settime(timer.get(), 0, &limit, nullptr);
    fd_set sources{};
    FD_SET(timer.get(), &sources);
    FD_SET(gdb.descriptor(), &sources);
    timeval timeout{60, 0};
    TEMP_FAILURE_RETRY(
        select(FD_SETSIZE, &sources, nullptr, nullptr, with_timeout ? &timeout : nullptr));
    return FD_ISSET(gdb.descriptor(), &sources);
  }
};

TEST_F(Held, AGdbThatWaitsForStopsAfterTheProgramsEndIsToldThatNoneWillCome) {
  EXPECT_FALSE(hears_in_select(false));
  kill(static_cast<pid_t>(program->pid()), SIGKILL);
  EXPECT_FALSE(hears_in_select(true));
  ASSERT_TRUE(hears_in_select(false));
  EXPECT_EQ(gdb.receive(), frame_packet("Stop:N", '%'));
  EXPECT_EQ(gdb.ask("vStopped"), "OK");
}

TEST_F(Apart, OneThatIsSlowToStopIsStoodInForAndReturns) {
  signal_engine(SIGSTOP);
  EXPECT_EQ(gdb.ask("qfThreadInfo"), "mp7.1,p7.2");
  EXPECT_EQ(gdb.ask("vCont;t:p7.2"), "OK");
  EXPECT_EQ(gdb.ask("vStopped"), "OK");
  link.with_relay([](Relay& relay) { relay.hurry(true); });
  EXPECT_THROW(ask(link, "devices"), Busy);
  link.with_relay([](Relay& relay) { relay.hurry(false); });
  EXPECT_EQ(gdb.ask("vCont;c:p7.2"), "OK");
  signal_engine(SIGCONT);
  EXPECT_FALSE(ask<std::vector<DeviceInfo>>(link, "devices").empty());
  program->let_go();
  for (int tries = 0; tries < 6000 && !program->status(); ++tries) usleep(10'000);
  EXPECT_EQ(program->status(), 0);
}

TEST_F(Apart, OneThatNeverAnswersIsKilled) {
  signal_engine(SIGSTOP);
  EXPECT_THAT(complaint<Unavailable>([&] { ask(link, "devices"); }), HasSubstr("has not answered"));
  EXPECT_EQ(link.status().pid, 0U);
}

}  // namespace
}  // namespace cudaext::test
