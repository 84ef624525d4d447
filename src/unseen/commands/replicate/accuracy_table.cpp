#include <cmath>
#include <set>

#include "unseen/commands/replicate/scores.h"
#include "unseen/core/format.h"

namespace unseen::replicate {
namespace {

const Strings accuracy_names =
    split("accuracy,acc,top1,top1acc,top1accuracy,acc1,testaccuracy,testacc,valaccuracy,valacc,correct", ',');
const Strings summary_names = split("mean,average,avg,median,total,sum,std,stdev,sd,min,max,minimum,maximum", ',');
const Strings size_names = split("images,samples,total,n", ',');

size_t accuracy_column(const Sheet& sheet, const TableOptions& options) {
  const size_t column = sheet.column(options.column.empty() ? accuracy_names : Strings{options.column});
  if (column == absent) {
    throw Error(sheet.path(),
                options.column.empty() ? "no column is named as accuracies are"
                                       : sformat("it has no column '{}'", options.column),
                suggestion(options.column, sheet.header()) + "give --column a column of accuracies; it has " +
                    listed(sheet.header(), 20));
  }
  if (folded(sheet.header()[column]).find("err") != std::string::npos)
    throw Error(sheet.path(), sformat("'{}' is named as errors are", sheet.header()[column]),
                "give a column of accuracies, or rename this one");
  return column;
}

/// What a whole accuracy is in that column: 1 or 100; or 0, if it counts images.
double whole_of(const Sheet& sheet, const std::vector<const TextRow*>& rows, size_t column, const std::string& unit) {
  if (unit != "auto") return unit == "percent" ? 100 : unit == "fraction" ? 1 : 0;
  const std::string& title = sheet.header()[column];
  if (contains(title, '%')) return 100;
  if (folded(title) == "correct") return 0;
  const TextRow* small = nullptr;
  double least_large = HUGE_VAL;
  for (const TextRow* row : rows) {
    const double value = sheet.number(*row, column).value_or(0);
    if (value > 1 || contains(row->cell(column), '%')) {
      least_large = std::min(least_large, value);
    } else if (value > 0) {
      small = row;
    }
  }
  // Percentages may well run down to 1, as on ImageNet-A, but not by a leap.
  if (small != nullptr && std::isfinite(least_large) && least_large > 10) {
    throw sheet.fault(*small,
                      sformat("{} could be a fraction or, as other rows are, a percentage", small->cell(column)),
                      "write all rows in one way, or give --unit percent");
  }
  return std::isfinite(least_large) ? 100 : 1;
}

Error repeated_models(const Sheet& sheet, const std::vector<size_t>& keys, const std::vector<const TextRow*>& rows,
                      size_t value, const Strings& names) {
  Strings on;
  for (const size_t key : keys) on.push_back(sheet.header()[key]);
  std::string hint = "name the columns that tell them apart with --on, or remove the repeats";
  size_t fewest = rows.size() + 1;
  for (size_t column = 0; column < sheet.header().size(); ++column) {
    std::set<std::string> values;
    std::set<std::pair<std::string, std::string>> pairs;
    for (const TextRow* row : rows) pairs.emplace(row->cell(keys[0]), *values.insert(row->cell(column)).first);
    if (column == value || pairs.size() < rows.size() || values.size() >= fewest) continue;
    fewest = values.size();
    hint = sformat("if they are different models, give --on {},{}; or else remove the repeats", joined(on, ","),
                   sheet.header()[column]);
  }
  return {sheet.path(),
          sformat("{} in it more than once: {}", names.size() == 1 ? "a model is" : "some models are", listed(names)),
          hint};
}

Scores read_accuracies(const Sheet& sheet, const TableOptions& options) {
  const std::vector<size_t> keys = key_columns(sheet.header(), options.on);
  const size_t column = accuracy_column(sheet, options);
  const size_t sizes = sheet.column(size_names);
  Scores scores = {sheet.path()};
  std::vector<const TextRow*> rows;
  Strings empty;
  Strings summaries;
  for (const TextRow& row : sheet.rows()) {
    const std::string name = row.cell(keys[0]);
    if (is_blank(row.cell(column))) {
      empty.push_back(name.empty() ? sformat("line {}", row.line) : name);
    } else if (contains(summary_names, folded(name))) {
      summaries.push_back(name);
    } else if (name.empty()) {
      throw sheet.fault(row, "it has an accuracy, but names no model", "fill it in, or remove the row");
    } else {
      rows.push_back(&row);
    }
  }
  if (!empty.empty())
    scores.notes.push_back(
        sformat("{}: left out for having no accuracy: {}.", short_path(scores.source), listed(empty, 20)));
  if (!summaries.empty())
    scores.notes.push_back(sformat("{}: left out as no model: {}.", short_path(scores.source), listed(summaries)));

  if (rows.empty())
    throw Error(sheet.path(), sformat("no model has a value under '{}'", sheet.header()[column]),
                "fill it in, or give another --column");

  const double whole = whole_of(sheet, rows, column, options.unit);
  std::set<std::string> seen;
  Strings repeated;
  for (const TextRow* row : rows) {
    Score& score = scores.models.emplace_back(named_by(*row, keys));
    if (!seen.insert(score.key).second && !contains(repeated, score.name)) repeated.push_back(score.name);
    const int64_t images = sizes == absent ? options.images : sheet.count(*row, sizes);
    if (whole == 0 && images == 0)
      throw Error(sheet.path(), "it counts right answers, but not out of how many",
                  "give --images OLD,NEW, or a column 'images'");
    score.accuracy = whole == 0
                         ? static_cast<double>(sheet.count(*row, column)) / static_cast<double>(images)
                         : sheet.number(*row, column).value_or(0) / (contains(row->cell(column), '%') ? 100 : whole);
    if (score.accuracy < 0 || score.accuracy > 1) {
      throw sheet.fault(*row, sformat("{} would be an accuracy of {}", row->cell(column), percent(score.accuracy)),
                        "correct it; or, if the column counts images, give --unit count and --images OLD,NEW");
    }
    score.set_images(images);
  }
  if (!repeated.empty()) throw repeated_models(sheet, keys, rows, column, repeated);
  return scores;
}

Sheet open_sheet(const fs::path& file, const TableOptions& options) {
  const auto names_models = [&](const Strings& cells) {
    return cells.size() > 1 && !contains(key_columns(cells, options.on), absent);
  };
  const auto has_accuracies = [&](const Strings& cells) {
    return names_models(cells) &&
           find_column(cells, options.column.empty() ? accuracy_names : Strings{options.column}) != absent;
  };
  return {file,
          {opens_predictions, has_accuracies, names_models},
          options.on.empty() ? "give the columns model,accuracy, or name yours with --on and --column; or, for each "
                               "image, model,path,correct"
                             : sformat("give it the columns of --on: {}", listed(options.on))};
}

}  // namespace

const Strings& model_column_names() {
  static const Strings names = split("model,modelname,name,network,architecture,arch,method", ',');
  return names;
}

std::vector<size_t> key_columns(const Strings& header, const Strings& on) {
  std::vector<size_t> columns;
  for (const std::string& name : on) columns.push_back(find_column(header, {name}));
  return on.empty() ? std::vector{find_column(header, model_column_names())} : columns;
}

Score named_by(const TextRow& row, const std::vector<size_t>& keys) {
  Score score;
  for (const size_t key : keys) {
    score.name += (key == keys[0] ? "" : " ") + whole_number_or_text(row.cell(key));
    score.key += (key == keys[0] ? "" : "\n") + cell_key(row.cell(key));
  }
  return score;
}

void Score::set_images(int64_t count) {
  images = count;
  const auto trials = static_cast<double>(count);
  if (count > 0) interval = clopper_pearson(std::round(accuracy * trials), trials);
}

Scores read_scores(const fs::path& source, const TableOptions& options) {
  Scores scores = {source};
  if (!fs::is_directory(source)) {
    const Sheet sheet = open_sheet(source, options);
    if (!options.column.empty() || !opens_predictions(sheet.header())) return read_accuracies(sheet, options);
    add_predictions(sheet, options.on, "model", scores);
    return scores;
  }
  std::map<std::string, fs::path> files;
  std::set<std::string> others;
  for (const fs::directory_entry& item : fs::directory_iterator(source)) {
    const fs::path& path = item.path();
    if (path.filename().string().starts_with('.')) continue;
    const bool is_table = contains(Strings{".csv", ".tsv"}, folded(path.extension().string()));
    const bool is_read =
        (is_table || fs::exists(path / "predictions.csv")) &&
        files.emplace(is_table ? path.stem() : path.filename(), is_table ? path : path / "predictions.csv").second;
    if (!is_read) others.insert(path.filename());
  }
  if (files.empty())
    throw Error(source, "it holds no <model>.csv or <model>/predictions.csv",
                "give a table; or, if it is a test set, name the models with --models");
  if (!others.empty())
    scores.notes.push_back(
        sformat("{}: not read: {}.", short_path(source), listed({others.begin(), others.end()}, 20)));
  for (const auto& [name, file] : files)
    add_predictions(Sheet(file, {opens_predictions}, "give the columns path,correct"), options.on, name, scores);
  return scores;
}

}  // namespace unseen::replicate
