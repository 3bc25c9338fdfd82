#include "symbols/names.h"

#include "matchers.h"

namespace cudaext::test {
namespace {

TEST(Names, PlainAndUnreadableOnesAreKept) {
  EXPECT_EQ(qualify("twice").leaf, "twice");
  EXPECT_EQ(qualify("_Z99cut").leaf, "_Z99cut");
  EXPECT_EQ(qualify("").joined(), "");
}

TEST(Names, ParametersAndResultTypeAreDropped) {
  EXPECT_EQ(qualify("_Z5saxpyi6ParamsPKfPf").joined(), "saxpy");
  EXPECT_EQ(qualify("_Z5scaleIfEvPT_").joined(), "scale<float>");
  EXPECT_EQ(qualify("_Z5applyPFviE").joined(), "apply");
}

TEST(Names, ScopesSplitOnlyOutsideTemplateArguments) {
  const QualifiedName name = qualify("_ZNK3geo3BoxINS_5PointEE4areaEv");
  EXPECT_THAT(name.scopes, ElementsAre("geo", "Box<geo::Point>"));
  EXPECT_EQ(name.leaf, "area");
}

TEST(Names, OperatorsStayWhole) {
  EXPECT_EQ(qualify("_ZN3VecltERKS_").leaf, "operator<");
  EXPECT_EQ(qualify("_ZNK3VecclEi").leaf, "operator()");
  EXPECT_EQ(qualify("_ZNK3VeccvfEv").leaf, "operator float");
  EXPECT_THAT(qualify("_ZN9operators3addEv").scopes, ElementsAre("operators"));
}

TEST(Names, LambdaIsScopedByItsFunction) {
  const QualifiedName name = qualify("_ZZ9in_lambdaPixENKUlxE_clEx");
  EXPECT_THAT(name.scopes, ElementsAre("in_lambda(int*, long long)", "{lambda(long long)#1}"));
  EXPECT_EQ(name.leaf, "operator()");
}

TEST(Names, NvccsInternalScopeIsHidden) {
  const QualifiedName name = qualify("_ZN14_INTERNAL_ab126helperEv");
  EXPECT_EQ(name.joined(), "helper");
  EXPECT_TRUE(name.internal);
}

TEST(Names, MentionsMatchesWholeIdentifiers) {
  EXPECT_TRUE(mentions("_Z5saxpyi6ParamsPKfPf", "saxpy"));
  EXPECT_TRUE(mentions("twice", "twice"));
  EXPECT_FALSE(mentions("_Z5saxpyi6ParamsPKfPf", "sax"));
}

}  // namespace
}  // namespace cudaext::test
