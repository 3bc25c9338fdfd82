#include "symbols/elf_writer.h"

#include "symbols/host_abi.h"

namespace cudaext {

void ElfWriter::add_header(const std::string& name, Elf64_Shdr header, const Bytes& data) {
  file_.align(8);
  header.sh_name = names_.size();
  header.sh_offset = file_.size();
  header.sh_addralign = 1;
  if (header.sh_type != SHT_NOBITS) header.sh_size = data.size();
  names_.text(name);
  file_.append(data);
  headers_.push_back(header);
}

void ElfWriter::add_section(const std::string& name, const Bytes& data) {
  Elf64_Shdr header{};
  header.sh_type = SHT_PROGBITS;
  if (!data.empty()) add_header(name, header, data);
}

void ElfWriter::add_function(const std::string& name, Range code) {
  symbols_.push_back({name, code, true});
}

void ElfWriter::add_object(const std::string& name, Range data) {
  symbols_.push_back({name, data, false});
}

void ElfWriter::add_symbol_table() {
  std::ranges::sort(symbols_, {}, [](const Symbol& symbol) { return symbol.range.low; });
  Writer table{Bytes(sizeof(Elf64_Sym))};
  Writer strings{Bytes(1)};
  for (const Symbol& symbol : symbols_) {
    const u64 flags = SHF_ALLOC | (symbol.code ? SHF_EXECINSTR : SHF_WRITE);
    Elf64_Shdr header = headers_.back();
    if (header.sh_flags != flags ||
        symbol.range.low >= header.sh_addr + header.sh_size + kSectionGap) {
      header = {};
      header.sh_type = SHT_NOBITS;
      header.sh_flags = flags;
      header.sh_addr = symbol.range.low;
      add_header(symbol.code ? ".text" : ".bss", header, {});
    }
    if (headers_.size() >= SHN_LORESERVE - 4) throw Error("it has too many separate functions");
    headers_.back().sh_size = std::max(header.sh_size, symbol.range.high - header.sh_addr);
    Elf64_Sym entry{};
    entry.st_name = strings.size();
    entry.st_info =
        ELF64_ST_INFO(local ? STB_LOCAL : STB_GLOBAL, symbol.code ? STT_FUNC : STT_OBJECT);
    entry.st_shndx = headers_.size() - 1;
    entry.st_value = symbol.range.low;
    entry.st_size = symbol.range.high - symbol.range.low;
    table.put(entry);
    strings.text(symbol.name);
  }
  Elf64_Shdr header{};
  header.sh_type = SHT_STRTAB;
  add_header(".strtab", header, strings.bytes);
  header.sh_type = SHT_SYMTAB;
  header.sh_link = headers_.size() - 1;
  header.sh_info = 1 + (local ? symbols_.size() : 0);
  header.sh_entsize = sizeof(Elf64_Sym);
  add_header(".symtab", header, table.bytes);
}

Bytes ElfWriter::finish() {
  add_symbol_table();
  Elf64_Shdr names{};
  names.sh_type = SHT_STRTAB;
  add_header(".shstrtab", names, Writer(names_).text(".shstrtab").bytes);
  file_.align(8);
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = ELFCLASS64;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_ident[EI_VERSION] = EV_CURRENT;
  header.e_type = ET_EXEC;
  header.e_entry = host::kIdleCode.low;  // gdb ends a backtrace there, and a null call is at 0.
  header.e_machine = host::kMachine;
  header.e_version = EV_CURRENT;
  header.e_ehsize = sizeof header;
  header.e_shoff = file_.size();
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = headers_.size();
  header.e_shstrndx = headers_.size() - 1;
  file_.patch(0, header);
  for (const Elf64_Shdr& section : headers_) file_.put(section);
  return std::move(file_.bytes);
}

}  // namespace cudaext
