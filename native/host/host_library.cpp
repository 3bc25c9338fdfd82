#include "host/host_library.h"

#include "util/elf_file.h"
#include "util/file.h"

namespace cudaext {

std::map<std::string, u64> exported_symbols(const std::string& path,
                                            const std::set<std::string>& names) {
  const MappedFile file(open_file(path));
  const ElfFile elf(file.bytes());
  const std::vector<Elf64_Phdr> segments = elf.segments();
  const auto first = std::ranges::find(segments, u32{PT_LOAD}, &Elf64_Phdr::p_type);
  const u64 start = first == segments.end() ? 0 : first->p_vaddr - first->p_offset;
  std::map<std::string, u64> result;
  for (const ElfFile::Symbol& symbol : elf.symbols(SHT_DYNSYM)) {
    const std::string name(symbol.name);
    if (symbol.section != 0 && names.contains(name)) result[name] = symbol.entry.st_value - start;
  }
  return result;
}

bool embeds_gpu_code(const std::string& path) {
  const MappedFile file(open_file(path));
  return ElfFile(file.bytes()).find(".nv_fatbin") != nullptr;
}

}  // namespace cudaext
