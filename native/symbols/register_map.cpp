#include "symbols/register_map.h"

#include "symbols/cubin.h"

namespace cudaext {

// Repeated to the end: function name, u32 count,
//   count * {u32 word, PTX name, u32 home, u32 first offset, u32 last offset}
RegisterMap::RegisterMap(ByteSpan section) {
  for (Reader reader(section, "the register map"); !reader.done();) {
    auto& registers = functions_[std::string(reader.text())];
    for (auto count = reader.get<u32>(); count > 0; --count) {
      const u32 word = reader.get<u32>() & 3;
      auto& residences = registers[std::string(reader.text())];
      const Home home{reader.get<u32>()};
      const u64 defined = reader.get<u32>();
      const u64 last_use = reader.get<u32>();
      const Range live{defined + kInstructionSize, last_use + 1};
      if (!live.empty()) residences.push_back({word, home, live});
    }
  }
}

std::span<const Residence> RegisterMap::find(const std::string& function,
                                             const std::string& name) const {
  const auto registers = functions_.find(function);
  if (registers == functions_.end()) return {};
  const auto found = registers->second.find(name);
  if (found == registers->second.end()) return {};
  return found->second;
}

std::vector<Range> intersect(const std::vector<Range>& left, const std::vector<Range>& right) {
  std::vector<Range> result;
  for (auto a = left.begin(), b = right.begin(); a != left.end() && b != right.end();) {
    if (!(*a & *b).empty()) result.push_back(*a & *b);
    ++(a->high < b->high ? a : b);
  }
  return result;
}

std::vector<Range> live_ranges(std::span<const Residence> residences, u32 words) {
  std::vector<Range> result{{0, ~u64{0}}};
  for (u32 word = 0; word < words; ++word) {
    std::vector<Range> pieces;
    for (const Residence& residence : residences) {
      if (residence.word == word) pieces.push_back(residence.live);
    }
    std::ranges::sort(pieces, {}, &Range::low);
    std::vector<Range> merged;
    for (const Range piece : pieces) {
      if (merged.empty() || piece.low > merged.back().high) merged.push_back(piece);
      merged.back().high = std::max(merged.back().high, piece.high);
    }
    result = intersect(result, merged);
  }
  return result;
}

}  // namespace cudaext
