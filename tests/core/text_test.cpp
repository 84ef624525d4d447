#include "unseen/core/text.h"

#include "support/helpers.h"
#include "unseen/core/format.h"

namespace unseen {

TEST(Text, FoldingIgnoresCaseSeparatorsAndUnicodeForm) {
  EXPECT_EQ(folded(" Golden__Retriever "), "golden retriever");
  EXPECT_EQ(folded("CAF\u00c9"), folded("cafe\u0301"));
}

TEST(Text, NaturalOrderReadsNumbers) {
  Strings names = {"layer.10", "layer.2", "100", "9"};
  std::ranges::sort(names, natural_less);
  EXPECT_EQ(names, (Strings{"9", "100", "layer.2", "layer.10"}));
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  EXPECT_EQ(suggestion("tulpi", {"rose", "tulip"}), "did you mean 'tulip'? ");
  EXPECT_EQ(suggestion("dog", {"hog"}), "");
  EXPECT_EQ(suggestion("giraffe", {"rose", "tulip"}), "");
}

TEST(Text, PrintableHasNoEscapesOrBrokenBytes) { EXPECT_EQ(printable("a\033[2J\xff"), "a\ufffd[2J\ufffd"); }

TEST(Text, WideCharactersTakeTwoColumns) { EXPECT_EQ(display_width("書法a"), 5); }

TEST(Text, ListsAndCounts) {
  EXPECT_EQ(listed({"a", "b", "c"}), "a, b and c");
  EXPECT_EQ(listed({"a", "b", "c", "d"}, 2), "a, b and 2 more");
  EXPECT_EQ(counted(1'002'003, "class"), "1,002,003 classes");
  EXPECT_EQ(counted(1, "image"), "1 image");
}

}  // namespace unseen
