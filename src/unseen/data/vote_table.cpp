#include "unseen/data/vote_table.h"

#include <cmath>
#include <map>
#include <set>

#include "unseen/core/format.h"
#include "unseen/data/columns.h"
#include "unseen/formats/sheet.h"

namespace unseen {
namespace {

const Strings selected_names = split("selected,votes,vote,yes,yesvotes,accepted,selections", ',');
const Strings annotator_names = split("annotators,annotations,total,totalvotes,n,workers,raters", ',');
const Strings frequency_names = {"frequency", "selectionfrequency"};

int64_t selected_in(const Sheet& sheet, const TextRow& row, size_t frequency, int64_t annotators) {
  const double share = sheet.number(row, frequency).value_or(-1) / (contains(row.cell(frequency), '%') ? 100 : 1);
  if (share < 0 || share > 1)
    throw sheet.fault(row, "its frequency is not from 0 to 1", "give a fraction, or a percentage with its sign");
  return std::lround(share * static_cast<double>(annotators));
}

}  // namespace

const Strings& image_column_names() {
  static const Strings names = split(joined(path_names, ",") + ",imageid,id,index", ',');
  return names;
}

std::vector<VotedImage> read_votes(const fs::path& path) {
  const auto opens = [](const Strings& cells) {
    const auto has = [&](const Strings& names) { return find_column(cells, names) != absent; };
    return has(image_column_names()) && (has(selected_names) || (has(frequency_names) && has(annotator_names)));
  };
  const Sheet sheet(path, {opens},
                    "give the columns path,label,selected,annotators; or path,label,vote with a row for each vote");
  const size_t image = sheet.column(image_column_names());
  const size_t label = sheet.column(split(joined(label_column_names, ",") + ",wnid", ','));
  const size_t selected = sheet.column(selected_names);
  const size_t annotators = sheet.column(annotator_names);
  const size_t frequency = sheet.column(frequency_names);

  const size_t voter = sheet.column({"annotator", "annotatorid", "worker", "workerid", "rater"});
  std::set<std::pair<std::string, std::string>> ballots;
  std::map<std::string, VotedImage> images;
  std::map<std::string, std::string> spellings;
  for (const TextRow& row : sheet.rows()) {
    const std::string name = row.cell(image);
    if (name.empty() || (label != absent && row.cell(label).empty()))
      throw sheet.fault(row, "it lacks its image or its class", "fill it in, or remove the row");
    const std::string spelled =
        spellings.emplace(cell_key(row.cell(label)), whole_number_or_text(row.cell(label))).first->second;
    const auto [place, is_new] = images.emplace(name, VotedImage{name, spelled});
    VotedImage& votes = place->second;
    if (!is_new && (annotators != absent || votes.label != spelled))
      throw sheet.fault(row, sformat("'{}' is in the table twice", name),
                        "give each image one class, and one row unless a row is a vote");
    if (annotators == absent) {
      if (!parse_flag(row.cell(selected)) && parse_integer(row.cell(selected)))
        throw sheet.fault(row, "it counts votes, but not out of how many", "add a column 'annotators'");
      if (voter != absent && !ballots.emplace(name, row.cell(voter)).second)
        throw sheet.fault(row, sformat("'{}' votes on '{}' twice", row.cell(voter), name), "keep one of the rows");
      votes.selected += sheet.flag(row, selected) ? 1 : 0;
      ++votes.annotators;
      continue;
    }
    votes.annotators = sheet.count(row, annotators);
    votes.selected =
        selected != absent ? sheet.count(row, selected) : selected_in(sheet, row, frequency, votes.annotators);
    if (votes.annotators == 0 || votes.selected > votes.annotators || votes.annotators > 100'000)
      throw sheet.fault(row, sformat("{} of {} annotators selected it", votes.selected, votes.annotators),
                        "correct it, or remove the row");
  }
  std::vector<VotedImage> sorted;
  sorted.reserve(images.size());
  for (auto& [name, votes] : images) sorted.push_back(std::move(votes));
  return sorted;
}

}  // namespace unseen
