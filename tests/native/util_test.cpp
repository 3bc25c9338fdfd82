#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "matchers.h"
#include "support/real_dumps.h"
#include "util/thread.h"

namespace cudaext::test {
namespace {

TEST(Reader, ReadsBackWhatAWriterWrote) {
  const Bytes data = Writer().put(u32{0x01020304}).text("name").uleb(300).sleb(-300).bytes;
  EXPECT_THAT(data, ElementsAre(4, 3, 2, 1, 'n', 'a', 'm', 'e', 0, 0xac, 0x02, 0xd4, 0x7d));

  Reader reader(data, "the sample");
  EXPECT_EQ(reader.get<u32>(), 0x01020304U);
  EXPECT_EQ(reader.text(), "name");
  EXPECT_EQ(reader.uleb(), 300U);
  EXPECT_EQ(reader.sleb(), -300);
  EXPECT_TRUE(reader.done());
}

TEST(Reader, NumbersOfEveryWidthSurviveLeb128) {
  std::mt19937_64 random(1);
  for (unsigned bits = 1; bits <= 64; ++bits) {
    for (const u64 pattern : {u64{random()}, ~u64{0}, u64{1} << 63, ~u64{0} >> 1}) {
      const u64 value = pattern >> (64 - bits);
      const Bytes data = Writer().uleb(value).sleb(sign_extend(value, bits)).bytes;
      Reader reader(data, "the sample");
      EXPECT_EQ(reader.uleb(), value);
      EXPECT_EQ(reader.sleb(), sign_extend(value, bits));
    }
  }
}

TEST(Reader, NamesItsSubjectAndKeepsItsPlaceWhenCutShort) {
  const Bytes data = {1, 2, 3};
  Reader reader(data, "the sample");
  reader.take(1);
  EXPECT_EQ(complaint([&] { reader.get<u32>(); }), "the sample is cut short");
  EXPECT_THROW(reader.take(~u64{0}), FormatError);
  EXPECT_THROW(reader.text(), FormatError);
  EXPECT_THROW(reader.seek(4), FormatError);
  EXPECT_EQ(reader.position(), 1U);
}

TEST(Reader, SliceCannotReachPastItsEnd) {
  const Bytes data = {1, 2, 3, 4};
  Reader slice = Reader(data, "the sample").slice(1);
  EXPECT_THROW(slice.get<u16>(), FormatError);
}

TEST(Reader, RefusesAnEndlessNumber) {
  const Bytes data(20, 0x80);
  EXPECT_THAT(complaint([&] { Reader(data, "it").uleb(); }), HasSubstr("over-long"));
}

TEST(Writer, AlignsAndPatches) {
  Writer writer;
  writer.byte(1).align(4);
  writer.align(4);
  writer.patch(1, u16{0x0302});
  EXPECT_THAT(writer.bytes, ElementsAre(1, 2, 3, 0));
}

TEST(Range, IsHalfOpen) {
  const Range range{10, 20};
  EXPECT_TRUE(range.contains(10));
  EXPECT_FALSE(range.contains(20));
  EXPECT_EQ((range & Range{15, 30}), (Range{15, 20}));
  EXPECT_TRUE((range & Range{20, 30}).empty());
}

TEST(Hex, HasNoPadding) {
  EXPECT_EQ(hex(0), "0x0");
  EXPECT_EQ(hex(~u64{0}), "0xffffffffffffffff");
}

TEST(Thread, TakesNoSignalsAndLeavesItsStartersMaskAlone) {
  const auto blocks = [](int signal) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return sigismember(&mask, signal) == 1;
  };
  const bool before = blocks(SIGCHLD);
  bool inside = false;
  start_thread("test", [&] { inside = blocks(SIGCHLD) && blocks(SIGINT); }).join();
  EXPECT_TRUE(inside);
  EXPECT_EQ(blocks(SIGCHLD), before);
}

class Files : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(directory.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(directory); }

  std::string create(ByteSpan contents) const {
    write_file(directory + "/file", contents);
    return directory + "/file";
  }
  static Bytes contents_of(const std::string& path) {
    const MappedFile file(open_file(path));
    return {file.bytes().begin(), file.bytes().end()};
  }

  std::string directory = testing::TempDir() + "cudaext-test-XXXXXX";
};

TEST_F(Files, AreWrittenForTheirOwnerAlone) {
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(create({})).permissions(),
            perms::owner_read | perms::owner_write);
}

TEST_F(Files, AreMappedWhole) {
  EXPECT_THAT(contents_of(create(Bytes{1, 2, 3})), ElementsAre(1, 2, 3));
}

TEST_F(Files, EmptyOneIsRefused) {
  EXPECT_EQ(complaint([&] { contents_of(create({})); }), "the file is empty");
}

TEST_F(Files, MissingOneGivesTheSystemsReason) {
  EXPECT_THAT(complaint<Error>([&] { contents_of(directory + "/missing"); }),
              HasSubstr("No such file"));
}

TEST_F(Files, FifoAndDirectoryAreRefusedWithoutBlocking) {
  const std::string fifo = directory + "/fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  EXPECT_THAT(complaint<Error>([&] { contents_of(fifo); }), HasSubstr("not a regular file"));
  EXPECT_THAT(complaint<Error>([&] { contents_of(directory); }), HasSubstr("not a regular file"));
}

}  // namespace
}  // namespace cudaext::test
