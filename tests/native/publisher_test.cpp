#include "control/publisher.h"

#include "matchers.h"
#include "support/real_dumps.h"
#include "support/scratch_directory.h"

namespace cudaext::test {
namespace {

TEST(Publisher, ShowsADebugBuildUnaskedUnlessItIsTheDrivers) {
  for (const bool system : {false, true}) {
    Catalog catalog;
    catalog.add({.system = system}, [] { return cubin_bytes("saxpy"); });
    EXPECT_EQ(Publisher().has_work(catalog), !system);
  }
}

TEST(Publisher, ShowsAnOptimisedBuildOnlyIfABreakpointMayMatchOrAStopLandsInIt) {
  RealDump crash("inline_fault");
  Publisher publisher;
  publisher.set_interest({.words = {"gath"}, .files = {"fault.cu"}, .addresses = {16}},
                         crash.catalog);
  EXPECT_FALSE(publisher.has_work(crash.catalog));
  publisher.require(crash.module());
  EXPECT_TRUE(publisher.has_work(crash.catalog));

  const u64 entry = crash.module().address_of(crash.function("gather").code.low);
  for (const Interest& interest :
       {Interest{.words = {"gather"}}, Interest{.words = {"get_row"}},
        Interest{.files = {"inline_fault.cu"}}, Interest{.addresses = {entry + 16}}}) {
    publisher.reset();
    publisher.set_interest({}, crash.catalog);
    ASSERT_FALSE(publisher.has_work(crash.catalog));
    publisher.set_interest(interest, crash.catalog);
    EXPECT_TRUE(publisher.has_work(crash.catalog));
  }
}

/// The module of saxpy.cu, already published as `file`.
class Published : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(publisher.pending(catalog).size(), 1U);
    ASSERT_EQ(publisher.publish(catalog, id, file, {}), "");
    ASSERT_FALSE(publisher.has_work(catalog));
  }

  RealDump saxpy{"saxpy"};
  Catalog& catalog = saxpy.catalog;
  const u32 id = saxpy.module().id();
  ScratchDirectory directory;
  const std::string file = directory.path + "/symbols";
  Publisher publisher;
};

TEST_F(Published, FileGoesStaleWhenItsModuleIsUnloaded) {
  catalog.retire([](const Module&) { return true; });
  EXPECT_TRUE(publisher.has_work(catalog));
  EXPECT_THAT(publisher.take_files(), testing::IsEmpty());
  EXPECT_FALSE(publisher.has_work(catalog));
  EXPECT_THROW(publisher.publish(catalog, id, file, {}), Unavailable);
}

TEST_F(Published, FileIsMadeAgainForOneOfItsOwnSources) {
  publisher.refresh_source("/src/other.cu", catalog);
  EXPECT_FALSE(publisher.has_work(catalog));
  publisher.refresh_source("/src/saxpy.cu", catalog);
  EXPECT_THAT(publisher.take_files(), testing::IsEmpty());
  EXPECT_THAT(publisher.pending(catalog).at(0).sources, Contains("/src/saxpy.cu"));
}

TEST_F(Published, FileIsMadeAgainForALabelInOneOfItsFunctions) {
  publisher.set_interest({.labels = {{"other", 16}}}, catalog);
  EXPECT_FALSE(publisher.has_work(catalog));
  publisher.set_interest({.labels = {{"weigh", 16}}}, catalog);
  EXPECT_THAT(publisher.take_files(), testing::IsEmpty());
  EXPECT_EQ(publisher.pending(catalog).size(), 1U);
}

}  // namespace
}  // namespace cudaext::test
