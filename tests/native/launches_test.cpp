#include "control/launches.h"

#include "matchers.h"
#include "support/real_dumps.h"

namespace cudaext::test {
namespace {

TEST(LaunchPolicy, ChoosesKernelsByOwnerOrByQualifiedName) {
  const Function kernel{"_ZN4blas4gemmEv"};
  LaunchPolicy policy;
  for (const auto& [setting, application, system] : {std::tuple{"none", false, false},
                                                     {"all", true, true},
                                                     {"application", true, false},
                                                     {"^blas::(gemm|dot)$", true, true},
                                                     {"system", false, true},
                                                     {"^gemm", false, false}}) {
    policy.set_breaks(setting);
    EXPECT_EQ(policy.breaks_at(kernel, false), application) << setting;
    EXPECT_EQ(policy.breaks_at(kernel, true), system) << setting;
  }
}

TEST(LaunchPolicy, BadPatternIsRefusedAndTheOldOneKept) {
  LaunchPolicy policy;
  policy.set_breaks("gemm");
  EXPECT_THAT(complaint<Error>([&] { policy.set_breaks("("); }), HasSubstr("regular expression"));
  EXPECT_TRUE(policy.breaks_at({"gemm"}, false));
}

class Launch : public testing::Test {
 protected:
  u64 entry(const std::string& name) const {
    return saxpy.module().address_of(saxpy.function(name).code.low);
  }
  LiveDevice::Site site(const std::string& name) const { return {0, entry(name)}; }
  /// How many of the dump's 32 warps are taken for the launch, if each stops at the entry.
  auto claims() {
    return std::ranges::count_if(saxpy.dump.warps(), [&](Warp warp) {
      warp.pc.fill(entry("saxpy"));
      return launches.claim(warp);
    });
  }

  RealDump saxpy{"saxpy"};
  LaunchPolicy policy;
  Launches launches{saxpy.program, policy};
};

TEST_F(Launch, SitesAreTheEntriesOfTheWantedKernels) {
  EXPECT_THAT(launches.sites(), IsEmpty());
  policy.set_breaks("all");
  EXPECT_THAT(launches.sites(), UnorderedElementsAre(site("saxpy"), site("crash")));
  policy.set_breaks("crash|weigh");
  EXPECT_THAT(launches.sites(), ElementsAre(site("crash")));
}

TEST_F(Launch, OneWarpClaimsEachReplayOfAnUnannouncedGrid) {
  policy.set_breaks("all");
  EXPECT_EQ(claims(), 1);
  EXPECT_EQ(claims(), 1);
}

TEST_F(Launch, StopAtTheNextLaunchIsSpentByIt) {
  policy.once = "saxpy";
  EXPECT_EQ(claims(), 1);
  EXPECT_EQ(claims(), 0);
  EXPECT_THAT(launches.sites(), IsEmpty());
}

TEST_F(Launch, AnnouncementIsLoggedAndTellsWhatMayHaveRun) {
  EXPECT_FALSE(launches.may_have_run(entry("weigh")));
  policy.log = true;
  EXPECT_EQ(launches.announce(0, 3, entry("saxpy"), {4, 1, 1}, {256, 1, 1}, false),
            "[CUDA launch: saxpy<<<(4,1,1),(256,1,1)>>>, grid 3, device 0]");
  EXPECT_TRUE(launches.may_have_run(entry("saxpy") + 32));
  EXPECT_TRUE(launches.may_have_run(entry("weigh")));
  EXPECT_FALSE(launches.may_have_run(entry("crash")));
}

}  // namespace
}  // namespace cudaext::test
