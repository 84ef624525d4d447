#include "unseen/models/clip/packing.h"

#include <gtest/gtest.h>

#include "unseen/core/random.h"

namespace unseen::clip {
namespace {

/// What the end of each sentence can see, in order.
std::vector<Sentence> unpacked(const Packing& part) {
  std::vector<Sentence> sentences;
  for (const int64_t place : to_vector<int64_t>(part.filled)) {
    const int64_t row = place / part.ends.size(1);
    const Indices tokens = to_vector<int64_t>(part.tokens[row]);
    const Indices owners = to_vector<int64_t>(part.owners[row]);
    const Indices positions = to_vector<int64_t>(part.positions[row]);
    const auto end = part.ends.flatten()[place].item<int64_t>();
    const Indices seen =
        indices_where(end + 1, [&](int64_t i) { return owners[i] == owners[end] || owners[i] == Packing::shared; });
    EXPECT_EQ(gathered(positions, seen), first_indices(std::ssize(seen)));
    sentences.push_back(gathered(tokens, seen));
  }
  return sentences;
}

TEST(Packing, EachSentenceComesBackWholeAndInOrder) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed, "sentences");
    const Sentence start = first_indices(1 + random.below(20));
    const int64_t longest = 1 + random.below(50);
    std::vector<Sentence> sentences(1 + random.below(seed % 2 == 0 ? 4 : 200), start);
    for (Sentence& sentence : sentences) {
      for (int64_t left = 1 + random.below(longest); left > 0; --left) sentence.push_back(random.below(3) - 1);
    }
    std::vector<Sentence> back;
    for (const Packing& part : pack(sentences, 1 + random.below(600)))
      std::ranges::copy(unpacked(part), std::back_inserter(back));
    EXPECT_EQ(back, sentences) << seed;
  }
}

}  // namespace
}  // namespace unseen::clip
