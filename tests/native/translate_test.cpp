#include "symbols/translate.h"

#include "matchers.h"
#include "support/made_inputs.h"
#include "support/real_dumps.h"
#include "symbols/host_abi.h"

namespace cudaext::test {
namespace {

const Die* find_below(const Die& die, u16 tag, const std::string& name) {
  if (die.tag == tag && (name.empty() || die.text(DW_AT_name) == name)) return &die;
  for (const Die& child : die.children) {
    if (const Die* found = find_below(child, tag, name)) return found;
  }
  return nullptr;
}

/// A symbol file, read back through libdwarf by passing it off as a cubin.
struct SymbolFile {
  explicit SymbolFile(Bytes file) : cubin(as_cubin(std::move(file))), info(cubin) {}

  static Bytes as_cubin(Bytes file) {
    Writer image{std::move(file)};
    image.patch(offsetof(Elf64_Ehdr, e_machine), u16{EM_CUDA});
    return image.bytes;
  }
  const Die* find(u16 tag, const std::string& name) const {
    for (const Die& unit : info.units()) {
      if (const Die* found = find_below(unit, tag, name)) return found;
    }
    return nullptr;
  }
  const Die& at(u16 tag, const std::string& name) const {
    if (const Die* found = find(tag, name)) return *found;
    throw std::out_of_range("no entry for " + name);
  }
  LineTable lines() const { return {cubin.section(".debug_line"), {}}; }

  Cubin cubin;
  DebugInfo info;
};

std::set<const Function*> loaded_functions(const Module& module) {
  std::set<const Function*> result;
  for (const Function& function : module.functions()) {
    if (module.is_loaded(function)) result.insert(&function);
  }
  return result;
}

Bytes translate_all(Module& module, const TranslationOptions& options = {}) {
  return translate(module, loaded_functions(module), options);
}

TEST(DebugInfo, GivesTypesAndSizesOfRealVariables) {
  RealDump crash("call_fault");
  const DebugInfo& info = crash.module().debug_info();
  const auto size_of = [&](const char* name) {
    const Die* variable = find_below(info.units().at(0), DW_TAG_variable, name);
    return variable != nullptr ? info.size_of(info.type_of(*variable)) : std::nullopt;
  };
  EXPECT_EQ(size_of("window"), 3 * sizeof(int));
  EXPECT_EQ(size_of("steps"), 4 * sizeof(short));
  EXPECT_EQ(size_of("at"), sizeof(long long));
}

TEST(Translate, WritesHostElfWithFunctionsAtTheirGpuAddresses) {
  RealDump saxpy("saxpy");
  const Bytes file = translate_all(saxpy.module());
  const ElfFile elf(file);
  EXPECT_EQ(elf.header().e_machine, host::kMachine);
  std::map<std::string_view, u64> addresses;
  for (const auto& symbol : elf.symbols(SHT_SYMTAB)) addresses[symbol.name] = symbol.entry.st_value;
  for (const Function& function : saxpy.module().functions()) {
    EXPECT_EQ(addresses[function.name], saxpy.module().address_of(function.code.low));
  }
}

TEST(Translate, KeepsEveryVariableWithALocationAndItsType) {
  RealDump saxpy("saxpy");
  const SymbolFile file(translate_all(saxpy.module()));
  for (const char* name : {"i", "local", "tile", "acc", "table", "launches", "scaled"}) {
    const Die& variable = file.at(DW_TAG_variable, name);
    const auto* location = variable.get<std::vector<Die::Decoded>>(DW_AT_location);
    EXPECT_TRUE(location != nullptr && !location->empty()) << name;
    EXPECT_NE(file.info.type_of(variable), nullptr) << name;
  }
  EXPECT_EQ(file.info.size_of(file.info.type_of(file.at(DW_TAG_variable, "tile"))), 1024U);
}

TEST(Translate, LeavesOutFunctionsThatWereNotAskedFor) {
  RealDump saxpy("saxpy");
  const SymbolFile file(translate(saxpy.module(), {&saxpy.function("weigh")}, {}));
  EXPECT_NE(file.find(DW_TAG_variable, "scaled"), nullptr);
  EXPECT_EQ(file.find(DW_TAG_variable, "acc"), nullptr);
}

TEST(Translate, RecordsTheResultOfADeviceFunction) {
  RealDump saxpy("saxpy");
  translate_all(saxpy.module());
  const Function& weigh = saxpy.function("weigh");
  const FrameLayout& layout = saxpy.module().layouts.at(&weigh);
  EXPECT_EQ(layout.result_size, sizeof(float));
  EXPECT_TRUE(layout.result_is_float[0]);
  EXPECT_TRUE(weigh.code.contains(layout.body));
}

TEST(Translate, LinesAreAtGpuAddressesInRedirectedSources) {
  RealDump crash("call_fault");
  const TranslationOptions options{.sources = {{"/src/call_fault.cu", "/moved/kept.cu"}}};
  const LineTable lines = SymbolFile(translate_all(crash.module(), options)).lines();
  const LineTable::Row* row = lines.row_at(crash.dump.faults().at(0).pc.value());
  ASSERT_NE(row, nullptr);
  EXPECT_EQ(row->line, 7U);
  EXPECT_EQ(lines.files()[row->file], "/moved/kept.cu");
}

TEST(Translate, InlineChainBecomesNestedSubroutines) {
  RealDump crash("inline_fault");
  const SymbolFile file(translate_all(crash.module()));
  std::vector<u64> call_lines;
  for (const Die* call = file.find(DW_TAG_inlined_subroutine, ""); call != nullptr;) {
    call_lines.push_back(call->number(DW_AT_call_line));
    const auto inner = std::ranges::find(call->children, DW_TAG_inlined_subroutine, &Die::tag);
    call = inner != call->children.end() ? &*inner : nullptr;
  }
  EXPECT_THAT(call_lines, ElementsAre(14, 10, 7));
}

TEST(Translate, LabelMarksAnOffsetInItsFunction) {
  RealDump saxpy("saxpy");
  const SymbolFile file(translate_all(saxpy.module(), {.labels = {{"saxpy", 0x80}}}));
  const auto* address = file.at(DW_TAG_label, "offset_0x80").get<Die::Address>(DW_AT_low_pc);
  ASSERT_NE(address, nullptr);
  EXPECT_EQ(address->value, saxpy.module().address_of(saxpy.function("saxpy").code.low + 0x80));
}

TEST(Translate, ModuleWithDamagedDwarfStillGivesNames) {
  const Bytes image = with_section(cubin_bytes("saxpy"), ".debug_abbrev", Bytes(64, 0xff));
  Module module(1, {}, [&] { return Bytes(image); });
  EXPECT_THAT(complaint([&] { translate_all(module); }), HasSubstr("debug information is damaged"));
  const Bytes names = translate_names(module, loaded_functions(module));
  EXPECT_THAT(ElfFile(names).symbols(SHT_SYMTAB),
              Contains(testing::Field(&ElfFile::Symbol::name, "_Z5crashPf")));
}

TEST(Translate, BuiltinsAreDeclaredForTheGpuAndTheHost) {
  for (const Bytes& bytes : {idle_symbols(), builtin_declarations()}) {
    const SymbolFile file(bytes);
    for (const char* name : {"threadIdx", "blockIdx", "blockDim", "gridDim"}) {
      EXPECT_EQ(file.info.size_of(file.info.type_of(file.at(DW_TAG_variable, name))), 12U);
    }
  }
}

}  // namespace
}  // namespace cudaext::test
