#include <set>
#include <unordered_map>

#include "unseen/commands/replicate/scores.h"
#include "unseen/core/format.h"
#include "unseen/data/columns.h"
#include "unseen/data/vote_table.h"

namespace unseen::replicate {
namespace {

const Strings truth_names = split(joined(label_column_names, ",") + ",truth,true,truelabel,ytrue,groundtruth", ',');
const Strings correct_names = {"correct", "iscorrect", "right"};
const Strings predicted_names = split("predicted,prediction,pred,predictedlabel,predictedclass,ypred", ',');
const Strings remark_names =
    split("fold,split,set,subset,group,domain,seed,run,index,id,imageid,unnamed:0,confidence,weight,", ',');

/// Where one model's answers are.
struct Answers {
  Score score;
  size_t column = 0;
  std::vector<const TextRow*> rows;
};

std::vector<Answers> answers_by_row(const Sheet& sheet, const std::vector<size_t>& keys, size_t column,
                                    const std::string& unnamed) {
  std::vector<Answers> models;
  std::map<std::string, size_t> by_key;
  std::map<Strings, size_t> by_spelling;
  for (const TextRow& row : sheet.rows()) {
    Strings cells;
    for (const size_t key : keys) cells.push_back(row.cell(key));
    const auto [known, is_new] = by_spelling.emplace(cells, 0);
    if (is_new) {
      const Score score = keys[0] == absent ? Score{unnamed, cell_key(unnamed)} : named_by(row, keys);
      if (score.name.empty()) throw sheet.fault(row, "it names no model", "fill it in, or remove the row");
      known->second = by_key.emplace(score.key, models.size()).first->second;
      if (known->second == models.size()) models.push_back({score, column});
    }
    models[known->second].rows.push_back(&row);
  }
  return models;
}

class Marker {
 public:
  /// Without a column of true classes, an answer says whether it was right.
  Marker(const Sheet& sheet, size_t truth) : sheet_(sheet), truth_(truth), image_(sheet.column(image_column_names())) {
    for (const TextRow& row : sheet.rows()) {
      if (row.cell(image_).empty() || (truth != absent && row.cell(truth).empty()))
        throw sheet.fault(row, "it lacks its image or its true class", "fill it in, or remove the row");
      if (truth != absent) classes_.insert(key_of(row.cell(truth)));
    }
  }

  /// Whether they are of the kind that the true classes are. Throws if they look like marks instead.
  bool names_classes(const Answers& answers) {
    if (truth_ == absent) return true;
    std::set<std::string> distinct;
    int64_t known = 0;
    for (const TextRow* row : answers.rows) {
      const std::string& key = *distinct.insert(key_of(row->cell(answers.column))).first;
      known += classes_.contains(key) ? 1 : 0;
    }
    distinct.erase("");
    const auto is_flag = [](const std::string& key) { return parse_flag(key).has_value(); };
    if (!distinct.empty() && std::ranges::all_of(distinct, is_flag) && !std::ranges::all_of(classes_, is_flag)) {
      throw Error(sheet_.path(),
                  sformat("the answers of {} are all 1 or 0, which could be classes or could say whether it was right",
                          answers.score.name),
                  sformat("if they say that, remove the column '{}'", sheet_.header()[truth_]));
    }
    return 10 * known >= std::ssize(answers.rows);
  }

  Score marked(const Answers& answers, std::map<std::string, int64_t>& images) {
    Score score = answers.score;
    for (const TextRow* row : answers.rows) {
      const int64_t image = images.emplace(row->cell(image_), images.size()).first->second;
      const std::string answer = row->cell(answers.column);
      if (answer.empty()) continue;
      if (image >= std::ssize(score.right)) score.right.resize(image + 1, -1);
      if (score.right[image] >= 0)
        throw sheet_.fault(*row, sformat("{} has a second answer for '{}'", score.name, row->cell(image_)),
                           "keep one, or name the models' column with --on");
      score.right[image] =
          (truth_ == absent ? sheet_.flag(*row, answers.column) : key_of(answer) == key_of(row->cell(truth_))) ? 1 : 0;
    }
    score.accuracy = static_cast<double>(std::ranges::count(score.right, 1));
    score.images = std::ssize(score.right) - std::ranges::count(score.right, -1);
    if (score.images == 0)
      throw Error(sheet_.path(), sformat("{} has no answers", score.name), "fill them in, or remove it");
    score.accuracy /= static_cast<double>(score.images);
    score.set_images(score.images);
    return score;
  }

 private:
  const std::string& key_of(const std::string& cell) {
    const auto [known, is_new] = keys_.try_emplace(cell);
    if (is_new) known->second = cell_key(cell);
    return known->second;
  }

  const Sheet& sheet_;
  size_t truth_;
  size_t image_;
  std::set<std::string> classes_;
  std::unordered_map<std::string, std::string> keys_;
};

}  // namespace

bool opens_predictions(const Strings& header) {
  const auto has = [&](const Strings& names) { return find_column(header, names) != absent; };
  const bool has_answers = (has(correct_names) && !has({"total", "images"})) || has(truth_names);
  return header.size() > 1 && has(image_column_names()) &&
         (has_answers || (has(path_names) && !has(model_column_names())));
}

void add_predictions(const Sheet& sheet, const Strings& on, const std::string& unnamed, Scores& scores) {
  const std::vector<size_t> keys = key_columns(sheet.header(), on);
  if (!on.empty() && contains(keys, absent))
    throw Error(sheet.path(), sformat("it lacks a column of --on: {}", listed(on)),
                "its columns are " + listed(sheet.header(), 20));
  const size_t correct = sheet.column(correct_names);
  const size_t truth = correct != absent ? absent : sheet.column(truth_names);
  const size_t single = truth == absent ? correct : sheet.column(predicted_names);
  if (single == absent && keys[0] != absent)
    throw Error(sheet.path(), "it has a column of models, but none of their answers",
                "name that column 'predicted' or 'correct'");

  Marker marker(sheet, truth);
  std::vector<Answers> models =
      single == absent ? std::vector<Answers>() : answers_by_row(sheet, keys, single, unnamed);
  Strings remarks;
  for (size_t column = 0; single == absent && column < sheet.header().size(); ++column) {
    const std::string& title = sheet.header()[column];
    if (column == truth || column == sheet.column(image_column_names())) continue;
    Answers answers = {{title, cell_key(title)}, column};
    for (const TextRow& row : sheet.rows()) answers.rows.push_back(&row);
    if (find_column({title}, remark_names) == absent && marker.names_classes(answers)) {
      models.push_back(std::move(answers));
    } else if (!title.empty()) {
      remarks.push_back(title);
    }
  }
  constexpr const char* remedy = "name the predicted classes as the true ones are named, or give a column 'correct'";
  if (models.empty()) throw Error(sheet.path(), "no column holds a model's answers", remedy);
  if (!remarks.empty())
    scores.notes.push_back(
        sformat("{}: not taken for a model's answers: {}.", short_path(sheet.path()), listed(remarks, 20)));

  const size_t first = scores.models.size();
  for (const Answers& answers : models) {
    if (single != absent && !marker.names_classes(answers))
      throw Error(sheet.path(),
                  sformat("the answers of {} are hardly ever one of the true classes", answers.score.name), remedy);
    if (std::ranges::count(scores.models, answers.score.key, &Score::key) > 0)
      throw Error(scores.source, sformat("the model {} is in it more than once", answers.score.name), "keep one");
    scores.models.push_back(marker.marked(answers, scores.images));
  }
  for (const Score& score : std::span(scores.models).subspan(first)) {
    if (const int64_t missing = std::ssize(scores.images) - score.images; missing > 0)
      scores.notes.push_back(sformat("{}: {} has no answer for {}, and is scored on the rest.",
                                     short_path(scores.source), score.name, counted(missing, "image")));
  }
}

}  // namespace unseen::replicate
