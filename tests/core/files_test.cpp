#include "unseen/core/files.h"

#include <sys/stat.h>

#include "support/helpers.h"
#include "unseen/core/digest.h"
#include "unseen/core/interrupt.h"

namespace unseen {

TEST(Files, AnInterruptedWriteLeavesTheOldFileAndNothingElse) {
  const Scratch scratch;
  const fs::path file = scratch.write("result", "old");
  stop_requested = true;
  EXPECT_THROW(write_file(file, "new"), Interrupted);
  stop_requested = false;
  EXPECT_EQ(read_file(file, 10), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
}

TEST(Files, RefusesAPipeAndAnOversizedFile) {
  const Scratch scratch;
  ASSERT_EQ(mkfifo((scratch.path() / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(has(error_of([&] { read_file(scratch.path() / "pipe", 10); }), "not a regular file"));
  EXPECT_TRUE(has(error_of([&] { read_file(scratch.write("big", "12345"), 4); }), "limit"));
}

TEST(Files, ChangingAMappingLeavesTheFileAlone) {
  const Scratch scratch;
  const fs::path file = scratch.write("weights", "abc");
  *map_file(file).data = 'x';
  EXPECT_EQ(read_file(file, 10), "abc");
}

TEST(Files, ScratchSpaceThatIsNotThereIsRefusedAtOnce) {
  EXPECT_TRUE(has(error_of([] { map_scratch(size_t{1} << 60); }), "temporary space"));
}

TEST(Digest, MatchesPublishedVectors) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(git_blob_sha1(""), "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391");
}

}  // namespace unseen
