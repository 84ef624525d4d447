#pragma once

#include "unseen/commands/context.h"
#include "unseen/formats/sheet.h"
#include "unseen/metrics/classification.h"

namespace unseen::replicate {

/// One model on one test set.
struct Score {
  std::string name;
  std::string key;  ///< The same for the same model in another table.
  double accuracy = 0;
  int64_t images = 0;  ///< 0 if that is not known.
  std::optional<Interval> interval;
  std::vector<int8_t> right;  ///< If known, for each of the set's images: 1, 0, or -1 for no answer. It may end early.

  /// Also gives it the Clopper-Pearson interval.
  void set_images(int64_t count);
};

/// Many models on one test set.
struct Scores {
  std::string source;
  std::vector<Score> models;
  std::map<std::string, int64_t> images;  ///< Their places in `Score::right`.
  Strings notes;
};

/// How to read one table of accuracies.
struct TableOptions {
  Strings on;
  std::string column;
  std::string unit = "auto";
  int64_t images = 0;
};

/// From a table of accuracies, a table of predictions, or a folder with one of those for each model.
Scores read_scores(const fs::path& source, const TableOptions& options);

/// Whether a header is that of a table with a row for each image.
bool opens_predictions(const Strings& header);
/// Adds the models of such a table. `on` may name the columns that name them; a table that has none is `unnamed`'s.
void add_predictions(const Sheet& sheet, const Strings& on, const std::string& unnamed, Scores& scores);
const Strings& model_column_names();

/// The columns that name a model: those of `on`, or else the usual one. One that is not there is `absent`.
std::vector<size_t> key_columns(const Strings& header, const Strings& on);
/// A score that has only the name and the key that those columns give.
Score named_by(const TextRow& row, const std::vector<size_t>& keys);

/// Runs each model on the two sets, over the classes that they share.
std::array<Scores, 2> run_models(const Strings& models, const Inputs& original, const std::string& other,
                                 const Context& context);

}  // namespace unseen::replicate
