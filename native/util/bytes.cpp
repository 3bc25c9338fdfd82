#include "util/bytes.h"

#include <array>
#include <charconv>

namespace cudaext {

std::string hex(u64 value) {
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), value, 16).ptr;
  return "0x" + std::string(digits.data(), end);
}

void Reader::fail(const std::string& problem) const {
  throw FormatError(std::string(subject_) + " " + problem);
}

ByteSpan Reader::take(u64 size) {
  if (size > left()) fail("is cut short");
  position_ += size;
  return data_.subspan(position_ - size, size);
}

void Reader::seek(u64 position) {
  if (position > data_.size()) fail("has an offset past its end");
  position_ = position;
}

u64 Reader::uleb() {
  u64 value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const u64 byte = get<u8>();
    value |= (byte & 0x7f) << shift;
    if ((byte & 0x80) == 0) return value;
  }
  fail("holds an over-long number");
}

i64 Reader::sleb() {
  const u64 start = position_;
  const u64 value = uleb();
  return sign_extend(value, std::min<u64>(64, 7 * (position_ - start)));
}

std::string_view Reader::text() {
  const ByteSpan rest = data_.subspan(position_);
  const u64 length = std::find(rest.begin(), rest.end(), 0) - rest.begin();
  return {reinterpret_cast<const char*>(take(length + 1).data()), length};
}

Writer& Writer::append(ByteSpan data) {
  std::copy(data.begin(), data.end(), std::back_inserter(bytes));
  return *this;
}

Writer& Writer::uleb(u64 value) {
  for (; value >= 0x80; value >>= 7) byte(value | 0x80);
  return byte(value);
}

Writer& Writer::sleb(i64 value) {
  for (; value < -64 || value > 63; value >>= 7) byte(value | 0x80);
  return byte(value & 0x7f);
}

Writer& Writer::text(std::string_view value) {
  return append({reinterpret_cast<const u8*>(value.data()), value.size()}).byte(0);
}

}  // namespace cudaext
