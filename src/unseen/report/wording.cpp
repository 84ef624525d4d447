#include "unseen/report/wording.h"

#include <regex>

namespace unseen {
namespace {

void reword(std::initializer_list<std::string*> texts) {
  for (std::string* text : texts) *text = speaking_of_clouds(*text);
}

void reword(std::vector<Block>& blocks) {
  for (Block& block : blocks) {
    std::visit(
        [](auto& item) {
          if constexpr (requires { item.caption; }) reword({&item.title, &item.caption});
        },
        block);
    if (LineChart* chart = std::get_if<LineChart>(&block)) reword({&chart->x_title});
    if (Table* table = std::get_if<Table>(&block)) {
      for (Column& column : table->columns) reword({&column.title});
    }
  }
}

}  // namespace

std::string speaking_of_clouds(const std::string& text) {
  static const std::string end = R"(mage(?=s?($|[ ,;:)]|\.( |$)|'(s| ))))";
  static const std::regex after_article(R"(\b([Aa])n i)" + end);
  static const std::regex small("(^|[ (])i" + end);
  static const std::regex capital("(^|[ (])I" + end);
  const std::string said = std::regex_replace(replaced(text, "same pixels", "same points"), after_article, "$1 cloud");
  return std::regex_replace(std::regex_replace(said, small, "$1cloud"), capital, "$1Cloud");
}

void speak_of_clouds(Result& result) {
  reword({&result.title, &result.subject, &result.verdict});
  for (Highlight& highlight : result.highlights) reword({&highlight.label, &highlight.value, &highlight.detail});
  for (Finding& finding : result.findings) reword({&finding.text, &finding.evidence, &finding.uncertainty});
  for (std::string& note : result.notes) reword({&note});
  for (Section& section : result.sections) {
    reword({&section.title, &section.text});
    reword(section.blocks);
  }
}

}  // namespace unseen
