#include "matchers.h"
#include "support/real_dumps.h"

namespace cudaext::test {
namespace {

using testing::Field;
using testing::FieldsAre;

TEST(Cubin, KnowsItsArchitectureAndDebugLevel) {
  EXPECT_EQ(Cubin(cubin_bytes("saxpy")).architecture(), 90U);
  EXPECT_EQ(Cubin(cubin_bytes("jit_triton")).architecture(), 90U);
  EXPECT_EQ(Cubin(cubin_bytes("saxpy")).level(), DebugLevel::kFull);
  EXPECT_EQ(Cubin(cubin_bytes("inline_fault")).level(), DebugLevel::kLines);
  EXPECT_EQ(Cubin(cubin_bytes("jit_triton")).level(), DebugLevel::kLines);
}

TEST(Cubin, TellsKernelsFromDeviceFunctions) {
  const RealDump saxpy("saxpy");
  EXPECT_EQ(saxpy.module().functions().size(), 3U);
  EXPECT_TRUE(saxpy.function("saxpy").kernel);
  EXPECT_TRUE(saxpy.function("crash").kernel);
  EXPECT_FALSE(saxpy.function("weigh").kernel);
}

TEST(Cubin, AddsUpTheFramesOnTheWayToAFunction) {
  const RealDump dump("call_fault");
  const auto uses = [&](const char* name) {
    return dump.module().cubin().stack_uses(dump.function(name));
  };
  EXPECT_THAT(uses("reduce"), testing::ElementsAre(FieldsAre(24, 88)));
  EXPECT_THAT(uses("total"), testing::ElementsAre(FieldsAre(88, 88)));
}

TEST(Cubin, FollowsACallByAPointerToWhatItMayReach) {
  const RealDump dump("null_call");
  const Cubin& cubin = dump.module().cubin();
  EXPECT_THAT(cubin.stack_uses(dump.function("dispatch")), testing::ElementsAre(FieldsAre(0, 16)));
  EXPECT_THAT(cubin.stack_uses(dump.function("twice")), testing::ElementsAre(FieldsAre(16, 16)));
}

TEST(Cubin, KnowsNoDepthForARecursiveFunction) {
  const RealDump dump("faults-overflow-G");
  EXPECT_THAT(dump.module().cubin().stack_uses(dump.function("descend")),
              testing::Contains(FieldsAre(~0U, ~0U)));
}

TEST(Cubin, SplitsAnOptimisedKernelFromTheCalleeInItsSection) {
  const RealDump faults("faults-overflow");
  const Function& callee = faults.function("descend");
  EXPECT_EQ(callee.name, "_Z7descendiPi");
  EXPECT_EQ(faults.function("overflows").code.high, callee.code.low);
}

TEST(Cubin, LaysOutKernelParameters) {
  const RealDump saxpy("saxpy");
  const auto parameters = saxpy.module().parameters(saxpy.function("saxpy"));
  EXPECT_THAT(std::vector(parameters.begin(), parameters.end()),
              ElementsAre(FieldsAre(0x210, 4), FieldsAre(0x214, 8), FieldsAre(0x220, 8),
                          FieldsAre(0x228, 8)));
  EXPECT_TRUE(saxpy.module().parameters(saxpy.function("weigh")).empty());
}

TEST(Cubin, DataSymbolsLeadToTheirValues) {
  RealDump crash("call_fault");
  const std::vector<DataSymbol> symbols = crash.module().cubin().data_symbols();
  const auto visits = std::ranges::find(symbols, "visits", &DataSymbol::name);
  ASSERT_NE(visits, symbols.end());
  EXPECT_EQ(visits->range.high - visits->range.low, sizeof(int));
  EXPECT_EQ(crash.dump.read_value<int>({}, Space::kGlobal, visits->range.low), 41);
}

TEST(Cubin, HostCodeIsRefused) {
  Writer image{cubin_bytes("inline_fault")};
  image.patch(offsetof(Elf64_Ehdr, e_machine), u16{EM_X86_64});
  EXPECT_EQ(complaint([&] { return Cubin(image.bytes).size(); }), "it is not GPU code");
}

TEST(Catalog, LazilyLoadedKernelHasAnAddressOnlyOnceLoaded) {
  RealDump faults("faults-trap");
  Module& module = faults.module();
  const Function& idle = faults.function("asserts");
  EXPECT_TRUE(module.is_loaded(faults.function("traps")));
  EXPECT_FALSE(module.is_loaded(idle));
  EXPECT_EQ(module.address_of(idle.code.low), 0U);

  const u64 generation = faults.catalog.generation();
  faults.catalog.load_section(module, section_of(idle.code.low), 0x1000'0000);
  EXPECT_EQ(faults.catalog.place(0, 0x1000'0020).function, &idle);
  EXPECT_EQ(faults.catalog.place(0, 0x1000'0020).offset(), 0x20U);
  EXPECT_FALSE(faults.catalog.place(0, 0x1000'0000 + idle.code.high - idle.code.low));
  EXPECT_NE(faults.catalog.generation(), generation);
}

TEST(Catalog, TwoDevicesCanHaveCodeAtOneAddress) {
  const auto fetch = [image = cubin_bytes("inline_fault")] { return image; };
  Catalog catalog;
  Module& first = catalog.add({.device = 0, .handle = 1}, fetch);
  Module& second = catalog.add({.device = 1, .handle = 1}, fetch);
  const u64 entry = first.address_of(first.functions().at(0).code.low);
  EXPECT_EQ(catalog.places(entry).size(), 2U);
  EXPECT_EQ(catalog.place(1, entry).module, &second);
  EXPECT_EQ(catalog.find(1, 1), &second);
  EXPECT_FALSE(catalog.place(2, entry));
}

TEST(Catalog, RetiredModuleKeepsItsNamesAndLosesItsCode) {
  RealDump crash("inline_fault");
  const u64 entry = crash.module().address_of(crash.function("gather").code.low);
  crash.catalog.retire([](const Module&) { return true; });
  EXPECT_FALSE(crash.catalog.place(0, entry));
  Module& retired = *crash.catalog.retired().at(0);
  EXPECT_THAT(retired.functions(), ElementsAre(Field(&Function::name, HasSubstr("gather"))));
  EXPECT_THROW(retired.cubin(), Unavailable);
}

TEST(Catalog, RemembersOnlySoManyRetiredModules) {
  const auto fetch = [image = cubin_bytes("inline_fault")] { return image; };
  Catalog catalog;
  for (u64 handle = 0; handle <= Catalog::kMaxRetired; ++handle) {
    catalog.add({.handle = handle}, fetch);
    catalog.retire([](const Module&) { return true; });
  }
  EXPECT_EQ(catalog.retired().size(), Catalog::kMaxRetired);
  EXPECT_EQ(catalog.retired().front()->origin().handle, 1U);
}

}  // namespace
}  // namespace cudaext::test
