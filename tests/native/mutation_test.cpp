// Quick, seeded runs of the fuzzer's harnesses. scripts/fuzz runs them guided by coverage.

#include <random>

#include "matchers.h"
#include "support/harnesses.h"

namespace cudaext::test {

void PrintTo(const Harness& harness, std::ostream* out) { *out << harness.name; }

namespace {

constexpr u32 kRounds = 400;

Bytes mutate(Bytes input, std::mt19937_64& random) {
  constexpr std::array<u64, 7> kEdges = {0, 1, 0x7f, 0x80, 0x7fff'ffff, u64{1} << 63, ~u64{0}};
  for (u64 edits = 1 + random() % 4; edits > 0 && !input.empty(); --edits) {
    const u64 at = random() % input.size();
    const u64 width = std::min<u64>(1 << random() % 4, input.size() - at);
    const u64 kind = random() % 16;
    if (kind == 0) {
      input.resize(at);
    } else if (kind < 4) {
      std::memmove(&input[at], &input[random() % (input.size() - width + 1)], width);
    } else if (kind < 8) {
      std::memcpy(&input[at], &kEdges[random() % kEdges.size()], width);
    } else {
      input[at] ^= kind < 12 ? 1 << random() % 8 : random();
    }
  }
  return input;
}

class Parser : public testing::TestWithParam<Harness> {};

TEST_P(Parser, AcceptsItsSeeds) {
  const std::vector<Bytes> seeds = GetParam().seeds();
  ASSERT_FALSE(seeds.empty());
  for (const Bytes& seed : seeds) EXPECT_NO_THROW(GetParam().run(seed));
}

TEST_P(Parser, AnswersDamagedInputWithAResultOrAnError) {
  const std::vector<Bytes> seeds = GetParam().seeds();
  for (u32 round = 0; round < kRounds; ++round) {
    std::mt19937_64 random(round);
    try {
      GetParam().run(mutate(seeds[round % seeds.size()], random));
    } catch (const Error& error) {
      EXPECT_STRNE(error.what(), "") << "round " << round;
    } catch (const std::exception& error) {
      ADD_FAILURE() << "round " << round << ": " << error.what();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Mutation, Parser,
                         testing::ValuesIn(harnesses().begin(), harnesses().end()));

}  // namespace
}  // namespace cudaext::test
