#include <set>

#include "unseen/commands/replicate/scores.h"
#include "unseen/core/format.h"
#include "unseen/data/columns.h"
#include "unseen/data/vote_table.h"

namespace unseen::replicate {
namespace {

const Strings truth_names = split(joined(label_column_names, ",") + ",truth,true,truelabel,ytrue,groundtruth", ',');
const Strings correct_names = {"correct", "iscorrect", "right"};
const Strings predicted_names = split("predicted,prediction,pred,predictedlabel,predictedclass,ypred", ',');

/// Collects the answers of models that are new to `scores`.
class Answers {
 public:
  Answers(const Sheet& sheet, Scores& scores)
      : sheet_(sheet), scores_(scores), image_(sheet.column(image_column_names())), first_(scores.models.size()) {}

  void add(const TextRow& row, const std::string& model, bool is_right) {
    if (model.empty() || row.cell(image_).empty())
      throw sheet_.fault(row, "it lacks its model or its image", "fill it in, or remove the row");
    std::vector<int8_t>& right = scores_.models[place_of(model)].right;
    const int64_t image = scores_.images.emplace(row.cell(image_), scores_.images.size()).first->second;
    if (image >= std::ssize(right)) right.resize(image + 1, -1);
    if (right[image] >= 0)
      throw sheet_.fault(row, sformat("{} has a second answer for '{}'", model, row.cell(image_)), "keep one");
    right[image] = is_right ? 1 : 0;
  }

  void finish() {
    for (Score& score : std::span(scores_.models).subspan(first_)) {
      const int64_t answered = std::ssize(score.right) - std::ranges::count(score.right, -1);
      score.accuracy = static_cast<double>(std::ranges::count(score.right, 1)) / static_cast<double>(answered);
      score.set_images(answered);
      if (const int64_t missing = std::ssize(scores_.images) - answered; missing > 0)
        scores_.notes.push_back(sformat("{}: {} has no answer for {}, and is scored on the rest.",
                                        short_path(scores_.source), score.name, counted(missing, "image")));
    }
  }

 private:
  size_t place_of(const std::string& model) {
    const auto [known, is_new] = places_.emplace(model, 0);
    if (!is_new) return known->second;
    known->second = std::ranges::find(scores_.models, cell_key(model), &Score::key) - scores_.models.begin();
    if (known->second == scores_.models.size()) scores_.models.push_back({model, cell_key(model)});
    return known->second;
  }

  const Sheet& sheet_;
  Scores& scores_;
  size_t image_;
  size_t first_;
  std::map<std::string, size_t> places_;
};

}  // namespace

const Strings& model_column_names() {
  static const Strings names = split("model,modelname,name,network,architecture,arch,method", ',');
  return names;
}

bool opens_predictions(const Strings& header) {
  const auto has = [&](const Strings& names) { return find_column(header, names) != absent; };
  const bool has_answers = (has(correct_names) && !has({"total", "images"})) || has(truth_names);
  return header.size() > 1 && has(image_column_names()) &&
         (has_answers || (has(path_names) && !has(model_column_names())));
}

void add_predictions(const Sheet& sheet, const std::string& unnamed, Scores& scores) {
  const size_t image = sheet.column(image_column_names());
  const size_t model = sheet.column(model_column_names());
  const size_t truth = sheet.column(truth_names);
  const size_t correct = sheet.column(correct_names);
  const size_t predicted = truth == absent ? absent : sheet.column(predicted_names);
  const size_t single = correct != absent ? correct : predicted;  // Or else each model has a column.
  const bool compares = correct == absent && truth != absent;
  std::set<std::string> classes;
  for (const TextRow& row : sheet.rows()) {
    if (compares && row.cell(truth).empty())
      throw sheet.fault(row, "it has no true class", "fill it in, or remove the row");
    if (compares) classes.insert(cell_key(row.cell(truth)));
  }

  Answers answers(sheet, scores);
  const size_t before = scores.models.size();
  for (size_t column = 0; column < sheet.header().size(); ++column) {
    const std::string& title = sheet.header()[column];
    if (single != absent ? column != single : column == image || column == truth || title.empty()) continue;
    const auto names_a_class = [&](const TextRow& row) { return classes.contains(cell_key(row.cell(column))); };
    if (compares && 10 * std::ranges::count_if(sheet.rows(), names_a_class) < std::ssize(sheet.rows())) {
      scores.notes.push_back(sformat("{}: '{}' was left out, since it hardly ever holds one of the true classes.",
                                     short_path(sheet.path()), title));
      continue;
    }
    for (const TextRow& row : sheet.rows()) {
      if (row.cell(column).empty()) continue;
      answers.add(row,
                  single == absent  ? title
                  : model == absent ? unnamed
                                    : row.cell(model),
                  compares ? cell_key(row.cell(column)) == cell_key(row.cell(truth)) : sheet.flag(row, column));
    }
  }
  if (scores.models.size() == before)
    throw Error(sheet.path(), "it holds no answers of a further model",
                "name the predicted classes as the true ones are named, or give a column 'correct'");
  answers.finish();
}

}  // namespace unseen::replicate
