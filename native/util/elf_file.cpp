#include "util/elf_file.h"

#include <gelf.h>

namespace cudaext {
namespace {

Elf* open_elf(ByteSpan image) {
  if (image.size() < sizeof(Elf64_Ehdr) || std::memcmp(image.data(), ELFMAG, SELFMAG) != 0) {
    throw FormatError("it is not an ELF file");
  }
  const auto header = Reader(image, "the ELF header").get<Elf64_Ehdr>();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw FormatError("it is not a 64-bit little-endian ELF file");
  }
  // libelf allocates for every section up front, so the limit is applied before it is asked.
  Reader table(image, "the file");
  table.take(header.e_shoff);
  if (header.e_shoff != 0 && table.get<Elf64_Shdr>().sh_size > ElfFile::kMaxSections) {
    throw FormatError("it has more than the limit of " + std::to_string(ElfFile::kMaxSections) +
                      " sections");
  }
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  return elf_memory(const_cast<char*>(reinterpret_cast<const char*>(image.data())), image.size());
}

std::string_view text_at(ByteSpan table, u64 offset) {
  Reader reader(table, "a string table");
  reader.seek(offset);
  return reader.text();
}

}  // namespace

ElfFile::ElfFile(ByteSpan image) : elf_(open_elf(image), elf_end) {
  size_t count = 0;
  size_t names = 0;
  if (gelf_getehdr(elf_.get(), &header_) == nullptr || elf_getshdrnum(elf_.get(), &count) != 0 ||
      elf_getshdrstrndx(elf_.get(), &names) != 0 ||
      ((header_.e_shoff != 0 || count != 0) && names >= count)) {
    throw FormatError("the file is cut short or its section table is damaged");
  }
  sections_.resize(count);
  for (size_t index = 1; index < count; ++index) {
    Section& section = sections_[index];
    if (gelf_getshdr(elf_getscn(elf_.get(), index), &section.header) == nullptr) {
      throw FormatError("its section table is damaged");
    }
    if (section.header.sh_type == SHT_NOBITS) continue;
    Reader contents(image, "the file");
    contents.take(section.header.sh_offset);
    section.data = contents.take(section.header.sh_size);
  }
  for (size_t index = 1; index < count; ++index) {
    sections_[index].name = text_at(sections_[names].data, sections_[index].header.sh_name);
  }
}

const ElfFile::Section* ElfFile::find(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

std::vector<ElfFile::Symbol> ElfFile::symbols(u32 type) const {
  const auto data_of = [&](u32 wanted) -> std::pair<Elf_Data*, u32> {
    for (size_t index = 1; index < sections_.size(); ++index) {
      if (sections_[index].header.sh_type != wanted) continue;
      return {elf_getdata(elf_getscn(elf_.get(), index), nullptr), sections_[index].header.sh_link};
    }
    return {};
  };
  const auto [table, names] = data_of(type);
  Elf_Data* extended = data_of(SHT_SYMTAB_SHNDX).first;
  std::vector<Symbol> result;
  if (table == nullptr) return result;
  if (names >= sections_.size()) throw FormatError("its symbol table is damaged");
  Symbol symbol;
  for (int i = 0; gelf_getsymshndx(table, extended, i, &symbol.entry, &symbol.section); ++i) {
    const u32 index = symbol.entry.st_shndx;
    if (index != SHN_XINDEX) symbol.section = index < SHN_LORESERVE ? index : 0;
    if (symbol.section >= sections_.size()) symbol.section = 0;
    symbol.name = text_at(sections_[names].data, symbol.entry.st_name);
    result.push_back(symbol);
  }
  return result;
}

std::vector<Elf64_Rela> ElfFile::relocations(u32 section) const {
  Elf_Data* data = elf_getdata(elf_getscn(elf_.get(), section), nullptr);
  std::vector<Elf64_Rela> result;
  if (data == nullptr) return result;
  if (sections_[section].header.sh_type == SHT_RELA) {
    Elf64_Rela entry;
    for (int i = 0; gelf_getrela(data, i, &entry); ++i) result.push_back(entry);
  } else {
    Elf64_Rel entry;
    for (int i = 0; gelf_getrel(data, i, &entry); ++i) {
      result.push_back({entry.r_offset, entry.r_info, 0});
    }
  }
  return result;
}

std::vector<Elf64_Phdr> ElfFile::segments() const {
  std::vector<Elf64_Phdr> result;
  Elf64_Phdr entry;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &entry); ++i) result.push_back(entry);
  return result;
}

}  // namespace cudaext
