#include "remote/packet.h"

#include "matchers.h"

namespace cudaext::test {
namespace {

using testing::FieldsAre;

TEST(Packet, IsFramedWithItsChecksum) {
  EXPECT_EQ(frame_packet("OK"), "$OK#9a");
  EXPECT_EQ(frame_packet(""), "$#00");
  EXPECT_EQ(frame_packet("OK", '%'), "%OK#9a");
}

TEST(Packet, ArrivesWholeHoweverTheStreamIsCut) {
  const std::string bytes = "+$OK#9a+\x03" + frame_packet("m10,4");
  for (size_t step = 1; step <= bytes.size(); ++step) {
    PacketStream stream;
    std::vector<std::string> payloads;
    for (size_t at = 0; at < bytes.size(); at += step) {
      stream.feed(bytes.substr(at, step));
      while (const auto payload = stream.next()) payloads.push_back(*payload);
    }
    EXPECT_THAT(payloads, ElementsAre("OK", "m10,4")) << step;
  }
}

TEST(Packet, CorruptOrOverlongOneIsDroppedAndTheNextIsKept) {
  PacketStream stream;
  stream.feed("$OK#00" + frame_packet(std::string(PacketStream::kMaxPacket + 1, 'x')) + "$g#67");
  EXPECT_EQ(stream.next(), "g");
  EXPECT_EQ(stream.next(), std::nullopt);
}

TEST(Packet, EndlessOneIsNotHoarded) {
  PacketStream stream;
  stream.feed("$");
  for (int chunk = 0; chunk < 8; ++chunk) {
    stream.feed(std::string(PacketStream::kMaxPacket / 2, 'x'));
    EXPECT_EQ(stream.next(), std::nullopt);
  }
  EXPECT_LE(stream.waiting().size(), PacketStream::kMaxPacket);
}

TEST(Request, MemoryAccessHasItsPlaceAndData) {
  const Request read = parse_request("m7c00000000001000,40");
  EXPECT_EQ(read.kind, Request::kReadMemory);
  EXPECT_EQ(read.address, 0x7c00'0000'0000'1000U);
  EXPECT_EQ(read.size, 64U);
  EXPECT_THAT(parse_request("M10,2:beef").data, ElementsAre(0xbe, 0xef));
}

TEST(Request, BreakpointCarriesEachOfItsConditions) {
  const Request request = parse_request("Z0,100,1;X3,220127X1,27");
  EXPECT_EQ(request.kind, Request::kInsertBreakpoint);
  EXPECT_EQ(request.address, 0x100U);
  EXPECT_THAT(request.conditions, ElementsAre(Bytes{0x22, 1, 0x27}, Bytes{0x27}));
  EXPECT_EQ(parse_request("z0,100,1").kind, Request::kRemoveBreakpoint);
}

TEST(Request, ResumeHasAnActionForEachThread) {
  EXPECT_THAT(parse_request("vCont;r10,20:p1.2;S0b:p1.a;t:p1.-1;c").actions,
              ElementsAre(FieldsAre('r', 0, Range{0x10, 0x20}, 2), FieldsAre('s', 11, Range{}, 10),
                          FieldsAre('t', 0, Range{}, Request::kAllThreads),
                          FieldsAre('c', 0, Range{}, Request::kAllThreads)));
}

TEST(Request, AnythingElseIsAQueryByName) {
  EXPECT_EQ(parse_request("qSupported:multiprocess+").name, "qSupported");
  EXPECT_EQ(parse_request("vCont?").name, "vCont?");
  EXPECT_EQ(parse_request("").kind, Request::kQuery);
}

TEST(Request, MalformedOneIsRefused) {
  for (const char* payload :
       {"m", "m10", "m10000000000000000,1", "M10,2:be", "M10,1:zz", "M10,ffffffffffffffff:00",
        "Z0,1,1;X9,27", "vCont;", "vCont;r10", "Hgp"}) {
    EXPECT_THROW(parse_request(payload), FormatError) << payload;
  }
}

}  // namespace
}  // namespace cudaext::test
