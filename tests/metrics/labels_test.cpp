#include "unseen/metrics/labels.h"

#include "support/helpers.h"

namespace unseen {

TEST(Folds, SpreadEachClassEvenly) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed, "classes");
    Indices classes(20 + random.below(200));
    for (int64_t& label : classes) label = random.below(6);
    const Indices folds = assign_folds(Labels(classes), 5, random);
    for (int64_t label = 0; label < 6; ++label) {
      const Indices rows = indices_where(std::ssize(classes), [&](int64_t row) { return classes[row] == label; });
      const auto [fewest, most] = std::ranges::minmax(histogram(gathered(folds, rows), 5));
      EXPECT_LE(most - fewest, 1);
    }
  }
}

TEST(Folds, NeverDivideAGroup) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed, "groups");
    Indices groups(150);
    for (int64_t& group : groups) group = random.below(25);
    const Labels labels(cycling_classes(150, 3), groups);
    const Indices folds = assign_folds(labels, 5, random);
    for (const Indices& rows : labels.rows_by_group()) EXPECT_EQ(Labels(gathered(folds, rows)).class_count, 1);
    EXPECT_EQ(Labels(folds).class_count, 5);
  }
}

}  // namespace unseen
