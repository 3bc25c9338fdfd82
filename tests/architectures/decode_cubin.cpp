// Prints all that cudaext makes of each instruction of a cubin, for comparing with nvdisasm.
//
// The cubin is first given addresses as the driver would: variable n is at kData + n * kStride.
// Registers and constants hold hashes of their names, which sass_text.py computes too.

#include <iostream>

#include "sass/effects.h"
#include "sass/sync.h"
#include "symbols/module.h"
#include "symbols/translate.h"
#include "util/file.h"

namespace cudaext {
namespace {

using sass::File;
constexpr u64 kData = 0x7f12'0000'0000;
constexpr u64 kCode = 0x7f34'0000'0000;
constexpr u64 kStride = 1 << 20;

Bytes as_loaded(ByteSpan file) {
  Writer image{Bytes(file.begin(), file.end())};
  const ElfFile elf(file);
  std::vector<ElfFile::Symbol> symbols = elf.symbols(SHT_SYMTAB);
  const u64 table = elf.find(".symtab")->header.sh_offset;
  for (u64 index = 0; index < symbols.size(); ++index) {
    const std::string_view section = elf.sections()[symbols[index].section].name;
    if (!section.starts_with(".nv.global")) continue;
    symbols[index].entry.st_value = kData + index * kStride;
    image.patch(table + index * sizeof(Elf64_Sym), symbols[index].entry);
    std::cout << "symbol\t" << symbols[index].name << '\t' << symbols[index].entry.st_value << '\n';
  }
  for (u32 index = 0; index < elf.sections().size(); ++index) {
    const Elf64_Shdr& header = elf.sections()[index].header;
    if (header.sh_type != SHT_REL) continue;
    const ElfFile::Section& target = elf.sections()[header.sh_info];
    for (const Elf64_Rela& entry : elf.relocations(index)) {
      if (ELF64_R_TYPE(entry.r_info) != 2) continue;
      const u64 addend = Reader(target.data.subspan(entry.r_offset), "a section").get<u64>();
      image.patch(target.header.sh_offset + entry.r_offset,
                  addend + symbols[ELF64_R_SYM(entry.r_info)].entry.st_value);
    }
  }
  return image.bytes;
}

class Hashes final : public sass::Inputs {
 public:
  u32 read(File file, u32 number) override {
    const u32 value = hash(static_cast<u32>(file), number);
    if (file == File::kPredicate || file == File::kUniformPredicate) return value >> 9 & 1;
    return number % 5 == 0 ? value % 32 : value;
  }
  u32 constant(u32 bank, u32 offset) override { return hash(8 + bank, offset); }
  u32 special(u32 number) override { return hash(4, number); }

 private:
  static u32 hash(u32 kind, u32 number) { return (number * 64 + kind + 1) * 2654435761U; }
};

void print_access(const sass::Access& access) {
  std::cout << "\taccess=" << +access.kind << ' ' << +access.space << ' ' << access.size << ' '
            << access.base << ' ' << access.wide_base << ' ' << access.shift << ' '
            << (access.uniform ? static_cast<i64>(*access.uniform) : -1) << ' ' << access.offset
            << ' ' << access.destination << ' '
            << (access.source ? static_cast<i64>(*access.source) : -1);
}

/// In nvdisasm's notation, with nothing left out.
void print_sync(const sass::Instruction& in) {
  std::cout << "\tsignals=" << may_signal_mbarrier(in) << "\tcluster=" << waits_for_cluster(in);
  if (const auto barrier = block_barrier(in)) {
    const auto operand = [&](bool in_source, u32 given) {
      return in_source ? "R" + std::to_string(barrier->source.value_or(0)) : hex(given);
    };
    std::cout << "\tbarrier=" << operand(barrier->number_in_source, barrier->given.number) << ' '
              << operand(barrier->threads_in_source, barrier->given.threads);
  }
  if (const auto sync = warp_sync(in))
    std::cout << "\tlanes="
              << (sync->source ? "R" + std::to_string(*sync->source) : hex(sync->given));
  if (const auto poll = mbarrier_poll(in)) {
    std::cout << "\tpoll=R" << poll->base << " UR"
              << (poll->uniform ? std::to_string(*poll->uniform) : "Z") << ' ' << hex(poll->offset)
              << " R" << poll->phase;
  }
}

void print_effects(const sass::Instruction& in) {
  Hashes inputs;
  const std::array<std::tuple<File, const char*, u32>, 4> files = {
      {{File::kGeneral, "R", sass::kZeroRegister},
       {File::kPredicate, "P", sass::kTrue},
       {File::kUniform, "UR", in.encoding()->zero_uniform()},
       {File::kUniformPredicate, "UP", sass::kTrue}}};
  std::cout << "\tenabled=" << sass::is_enabled(in, inputs) << "\twrites=";
  if (sass::may_write(in, File::kGeneral, 0) && sass::may_write(in, File::kGeneral, 254)) {
    std::cout << "anything";
    return;
  }
  for (const auto& [file, prefix, count] : files) {
    for (u32 number = 0; number < count; ++number) {
      if (!sass::may_write(in, file, number)) continue;
      std::cout << prefix << number << ':';
      try {
        std::cout << sass::result(in, file, number, inputs) << ' ';
      } catch (const sass::Lost&) {
        std::cout << ' ';
      }
    }
  }
}

void print_lines(const LineTable& lines, LinkAddress at) {
  std::cout << "\tlines=";
  for (const LineTable::Row* row = lines.row_at(at); row != nullptr;
       row = row->caller == LineTable::kNone ? nullptr : &lines.row(row->caller)) {
    const std::string& path = lines.files()[row->file];
    std::cout << path.substr(path.rfind('/') + 1) << ':' << row->line << ' ';
  }
}

void print_function(Module& module, const ElfFile& elf, const Function& function) {
  const u32 section = section_of(function.code.low);
  Reader code(module.cubin().code(section), "a function");
  for (LinkAddress at = function.code.low; at < function.code.high; at += sass::kSize) {
    const auto offset = static_cast<u32>(at);
    code.seek(offset);
    const sass::Instruction in(code, module.architecture());
    std::cout << "code\t" << elf.sections()[section].name << '\t' << offset
              << "\tflow=" << static_cast<int>(in.flow()) << "\ttarget=" << in.target(offset)
              << "\tunconditional=" << in.unconditional();
    module.unwind_row(at);
    print_sync(in);
    if (const auto access = in.memory_access()) print_access(*access);
    print_effects(in);
    print_lines(module.lines(), at);
    std::cout << '\n';
  }
}

void print(const std::string& path) {
  Bytes image = as_loaded(MappedFile(open_file(path)).bytes());
  const ElfFile elf(image);
  Module module(1, {}, [&] { return image; });
  const arch::DriverBank* bank = arch::driver_bank(module.architecture());
  if (bank == nullptr) throw Error("its architecture is not known");
  std::cout << "bank\t" << bank->stack_top << '\t' << bank->local_window << '\t'
            << bank->shared_window.value_or(0) << '\n';
  std::set<const Function*> all;
  for (const Function& function : module.functions()) {
    print_function(module, elf, function);
    module.load_section(section_of(function.code.low),
                        kCode + section_of(function.code.low) * kStride);
    all.insert(&function);
  }
  translate(module, all, {});
}

}  // namespace
}  // namespace cudaext

int main(int count, char** arguments) try {
  std::ios::sync_with_stdio(false);
  if (count != 2) throw cudaext::Error("usage: decode-cubin FILE");
  cudaext::print(arguments[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
