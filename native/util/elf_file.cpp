#include "util/elf_file.h"

#include <gelf.h>

namespace cudaext {
namespace {

/// `read(offset, out)` copies a part of the file, or throws FormatError.
template <typename Read>
void check_header(u64 size, Read read) {
  Elf64_Ehdr header{};
  if (size >= sizeof header) read(0, bytes_of(header));
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) throw FormatError("it is not an ELF file");
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw FormatError("it is not a 64-bit little-endian ELF file");
  }
  // libelf allocates for every section up front, so the limit is applied before it is asked.
  Elf64_Shdr first{};
  if (header.e_shoff != 0) read(header.e_shoff, bytes_of(first));
  if (first.sh_size > ElfFile::kMaxSections) {
    throw FormatError("it has more than the limit of " + std::to_string(ElfFile::kMaxSections) +
                      " sections");
  }
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
}

Elf* open_elf(ByteSpan image) {
  check_header(image.size(), [&](u64 offset, std::span<u8> out) {
    Reader file(image, "the file");
    file.take(offset);
    std::ranges::copy(file.take(out.size()), out.begin());
  });
  return elf_memory(const_cast<char*>(reinterpret_cast<const char*>(image.data())), image.size());
}

Elf* open_elf(const WatchedFile& file) {
  check_header(file.size(), [&](u64 offset, std::span<u8> out) { file.read(offset, out); });
  return elf_begin(file.descriptor().get(), ELF_C_READ, nullptr);
}

std::string_view text_at(ByteSpan table, u64 offset) {
  Reader reader(table, "a string table");
  reader.seek(offset);
  return reader.text();
}

}  // namespace

ElfFile::ElfFile(ByteSpan image) : elf_(open_elf(image), elf_end) {
  read_section_table(image.size());
  for (Section& section : sections_) {
    if (section.header.sh_type == SHT_NOBITS) continue;
    section.data = image.subspan(section.header.sh_offset, section.header.sh_size);
  }
  for (size_t index = 1; index < sections_.size(); ++index) {
    sections_[index].name = text_at(sections_[names_].data, sections_[index].header.sh_name);
  }
}

ElfFile::ElfFile(const WatchedFile& file) : elf_(open_elf(file), elf_end) {
  read_section_table(file.size());
  elf_.reset();
}

void ElfFile::read_section_table(u64 file_size) {
  size_t count = 0;
  if (gelf_getehdr(elf_.get(), &header_) == nullptr || elf_getshdrnum(elf_.get(), &count) != 0 ||
      elf_getshdrstrndx(elf_.get(), &names_) != 0 ||
      ((header_.e_shoff != 0 || count != 0) && names_ >= count)) {
    throw FormatError("the file is cut short or its section table is damaged");
  }
  sections_.resize(count);
  for (size_t index = 1; index < count; ++index) {
    Section& section = sections_[index];
    if (gelf_getshdr(elf_getscn(elf_.get(), index), &section.header) == nullptr) {
      throw FormatError("its section table is damaged");
    }
    const Elf64_Shdr& header = section.header;
    if (header.sh_type != SHT_NOBITS &&
        (header.sh_offset > file_size || header.sh_size > file_size - header.sh_offset)) {
      throw FormatError("the file is cut short");
    }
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
