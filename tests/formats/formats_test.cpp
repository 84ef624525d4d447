#include "support/helpers.h"
#include "unseen/core/random.h"
#include "unseen/formats/class_names.h"
#include "unseen/formats/idx.h"
#include "unseen/formats/safetensors.h"
#include "unseen/formats/table.h"

namespace unseen {
namespace {

using namespace std::string_literals;

std::string with_header(const std::string& header, size_t data_bytes) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + std::string(data_bytes, '\0');
}

TEST(Safetensors, NamesWhatIsWrongWithAHeader) {
  const Scratch scratch;
  const auto error = [&](const std::string& entry) {
    return error_of([&] { read_safetensors(scratch.write("f", with_header(R"({"w":)" + entry + "}", 8))); });
  };
  EXPECT_EQ(error(R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]})"), "");
  EXPECT_TRUE(has(error(R"({"dtype":"F32","shape":[4],"data_offsets":[0,16]})"), "cut short"));
  EXPECT_TRUE(has(error(R"({"dtype":"F32","shape":[3],"data_offsets":[0,8]})"), "does not fit"));
  EXPECT_TRUE(has(error(R"({"dtype":"F32","shape":[-1,-2],"data_offsets":[0,8]})"), "does not fit"));
  EXPECT_TRUE(has(error(R"({"dtype":"F32","shape":[4611686018427387906],"data_offsets":[0,8]})"), "does not fit"));
  EXPECT_TRUE(has(error(R"({"dtype":"F8_E4M3","shape":[8],"data_offsets":[0,8]})"), "F8_E4M3"));
  EXPECT_TRUE(has(error("7"), "does not describe tensors"));
}

TEST(Safetensors, DamageGivesAnErrorOrTensorsButNeverACrash) {
  const Scratch scratch;
  const Safetensors content = {{{"a", at::randn({3, 2})}, {"b", to_tensor(Indices{1, 2})}}, {{"k", "v"}}};
  write_safetensors(scratch.path() / "f", content);
  EXPECT_TRUE(read_safetensors(scratch.path() / "f").tensors.at("a").equal(content.tensors.at("a")));
  const std::string good = read_file(scratch.path() / "f", 1000);
  Random random(0, "damage");
  for (size_t cut = 0; cut < good.size(); cut += 3) {
    EXPECT_NE(error_of([&] { read_safetensors(scratch.write("f", good.substr(0, cut))); }), "");
    std::string bad = good;
    bad[cut] = static_cast<char>(random.below(128));
    EXPECT_NO_THROW(error_of([&] { read_safetensors(scratch.write("f", bad)); }));
  }
}

TEST(Idx, RefusesShortLongAndBoastfulFiles) {
  const Scratch scratch;
  const auto error = [&](const std::string& bytes) { return error_of([&] { read_idx(scratch.write("f", bytes)); }); };
  EXPECT_EQ(to_vector<int64_t>(read_idx(scratch.write("f", "\0\0\x08\x01\0\0\0\x02\x07\x09"s))), (Indices{7, 9}));
  EXPECT_TRUE(has(error("\0\0\x08\x01\0\0\0\x02\x07"s), "cut short"));
  EXPECT_TRUE(has(error("\0\0\x08\x01\0\0\0\x01\x07\x09"s), "damaged"));
  EXPECT_TRUE(has(error("\0\0\x08\x02\xff\xff\xff\xff\xff\xff\xff\xff"s), "cut short"));
  EXPECT_TRUE(has(error("text"), "not an IDX"));
}

TEST(ClassNames, EveryUsualFormGivesTheOrderOfTheOutputs) {
  for (const char* text :
       {"bird\n\ncat\nsea lion\n", "bird, cat, sea lion", "2,sea lion\n1,cat\n0,bird", "sea lion\t2\ncat\t1\nbird\t0",
        "1 bird\n3 sea lion\n2 cat", R"(["bird", "cat", "sea lion"])", R"({"sea lion": 2, "bird": 0, "cat": 1})",
        R"({"2": "sea lion", "0": "bird", "1": "cat"})"}) {
    EXPECT_EQ(parse_class_names(text, ""), (Strings{"bird", "cat", "sea lion"})) << text;
  }
  EXPECT_EQ(parse_class_names("0,1,10,2", ""), (Strings{"0", "1", "10", "2"}));
  EXPECT_TRUE(has(error_of([] { parse_class_names("0,bird\n2,cat", ""); }), "'cat' has 2"));
}

TEST(Table, ReadsQuotesAndCountsLines) {
  const Scratch scratch;
  const RowTest opens = [](const Strings& cells) { return cells.size() == 2; };
  const TextTable table =
      read_table(scratch.write("f", "Title\r\n\r\na;b\r\n\"x;\n\"\"y\"\"\"; 5\" nail\r\n;\r\nlast;row"), {opens});
  ASSERT_EQ(table.rows.size(), 3);
  EXPECT_EQ(table.above.cells, Strings{"Title"});
  EXPECT_EQ(table.rows[1].cells, (Strings{"x;\n\"y\"", "5\" nail"}));
  EXPECT_EQ(table.rows[2].line, 7);
  EXPECT_TRUE(has(error_of([&] { read_table(scratch.write("f", "a,b\n\"c,d\ne,f\n"), {opens}); }), "line 2"));
}

}  // namespace
}  // namespace unseen
