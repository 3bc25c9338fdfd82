#include <cudacoredump.h>
#include <unistd.h>

#include <fstream>

#include "control/target.h"
#include "matchers.h"
#include "support/dump_file.h"

namespace cudaext::test {
namespace {

/// The most memory that this process has had resident, in bytes.
u64 peak_resident() {
  std::ifstream status("/proc/self/status");
  u64 kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes << 10;
  }
  throw std::runtime_error("the kernel gives no VmHWM");
}

/// Adds `size` bytes of global memory to a dump: a hole in the file, and then `last`.
void add_sparse_memory(const Descriptor& file, u64 address, u64 size, u64 last) {
  const MappedFile original(file);
  const ElfFile elf(original.bytes());
  const u64 start = (original.bytes().size() + 7) & ~u64{7};
  Writer tail;
  tail.put(last);
  for (const ElfFile::Section& section : elf.sections()) tail.put(section.header);
  tail.put(Elf64_Shdr{0, CUDBG_SHT_GLOBAL_MEM, 0, address, start, size});
  lseek(file.get(), start + size - sizeof last, SEEK_SET);
  file.write(tail.bytes);

  Elf64_Ehdr header = elf.header();
  header.e_shoff = start + size;
  header.e_shnum = elf.sections().size() + 1;
  lseek(file.get(), 0, SEEK_SET);
  file.write(bytes_of(header));
}

TEST(LargeDump, IsOpenedAndReadAtItsFarEndWithoutBeingLoaded) {
  constexpr u64 kStart = 0x100'0000'0000;
  constexpr u64 kSize = u64{6} << 30;
  constexpr u64 kLast = 0x0123'4567'89ab'cdef;
  Descriptor file = dump_file("call_fault");
  add_sparse_memory(file, kStart, kSize, kLast);

  const u64 before = peak_resident();
  Workspace workspace;
  Target target(workspace, std::move(file));
  const auto word = [&](u64 at) { return target.device().read_value<u64>({}, Space::kGlobal, at); };
  EXPECT_TRUE(target.fault().has_value());
  EXPECT_EQ(word(kStart + kSize - 8), kLast);
  EXPECT_EQ(word(kStart + kSize / 2), 0U);
  EXPECT_THROW(word(kStart + kSize - 4), Unavailable);
  EXPECT_LT(peak_resident(), before + (u64{64} << 20));
}

}  // namespace
}  // namespace cudaext::test
