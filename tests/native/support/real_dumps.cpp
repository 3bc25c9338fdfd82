#include "support/real_dumps.h"

#include <cudacoredump.h>
#include <zlib.h>

#include "support/dump_file.h"
#include "symbols/names.h"

namespace cudaext::test {

std::string dump_path(const std::string& name) { return DUMP_DIRECTORY "/" + name + ".nvcudmp.gz"; }

Bytes dump_bytes(const std::string& name) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzopen(dump_path(name).c_str(), "rb"),
                                                             gzclose);
  Writer plain;
  Bytes chunk(1 << 20);
  for (int got = 0; (got = gzread(packed.get(), chunk.data(), chunk.size())) > 0;) {
    plain.append(ByteSpan(chunk).first(got));
  }
  return plain.bytes;
}

Bytes cubin_bytes(const std::string& name) {
  const Bytes dump = dump_bytes(name);
  const ElfFile elf(dump);
  for (const ElfFile::Section& section : elf.sections()) {
    if (section.header.sh_type == CUDBG_SHT_RELF_IMG && !section.data.empty()) {
      return {section.data.begin(), section.data.end()};
    }
  }
  throw std::out_of_range(name + " has no module");
}

RealDump::RealDump(const std::string& name) : RealDump(dump_bytes(name)) {}

RealDump::RealDump(ByteSpan contents) : dump(file_of(contents)) { dump.add_modules(catalog); }

const Function& RealDump::function(const std::string& name) const {
  for (const Function& candidate : module().functions()) {
    if (qualify(candidate.name).leaf == name) return candidate;
  }
  throw std::out_of_range("no function " + name);
}

LaneId RealDump::lane(u32 block, u32 thread) {
  for (const Warp& warp : dump.warps()) {
    const u32 index = thread - warp.first_thread;
    if (warp.block.x == block && warp.has(index)) return {warp.id, index};
  }
  throw std::out_of_range("that thread is not in the dump");
}

std::string RealDump::where(u64 address) const {
  const CodePlace place = catalog.place(0, address);
  const LineTable::Row* row = place ? place.module->lines().row_at(place.link) : nullptr;
  if (row == nullptr) return place ? place.function->name : hex(address);
  const std::string& name = row->inlined.empty() ? place.function->name : row->inlined;
  return qualify(name).leaf + ":" + std::to_string(row->line);
}

}  // namespace cudaext::test
