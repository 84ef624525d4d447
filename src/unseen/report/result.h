#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "unseen/core/interval.h"
#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

namespace unseen {

/// A score runs from 0 to 1, and points are hundredths.
enum class Style : uint8_t { text, count, score, percent, points, real };
enum class Mark : uint8_t { none, tied, best };

struct Column {
  std::string key;  ///< Its name in CSV.
  std::string title;
  Style style = Style::text;
};

struct Cell {
  Json value;  ///< Null shows as an empty cell.
  std::optional<Interval> interval;
  Mark mark = Mark::none;
  std::optional<double> deviation;
};

/// Where a table is shown. Any table with an id is also saved as CSV.
enum class Reach : uint8_t { nowhere, terminal, report, everywhere };

struct Table {
  std::string id;  ///< Saved as `<id>.csv`, unless empty.
  std::string title;
  std::string caption;
  Reach reach = Reach::report;
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  std::vector<Cell> baseline;  ///< A last row to compare with, such as chance. Not in CSV.

  /// The values of a row, under the keys of their columns.
  Json record(const std::vector<Cell>& row) const;
};

struct Series {
  std::string name;
  std::vector<Cell> points;  ///< One per tick. Intervals make a band, and a null is left out.
  std::optional<double> chance;
  std::vector<double> x;  ///< Where each point stands, in a chart without ticks.

  void add(double at, Cell point) {
    x.push_back(at);
    points.push_back(std::move(point));
  }
};

/// Values over named steps or, if there are no ticks, over numbers.
struct LineChart {
  std::string id;  ///< Saved as `charts/<id>.svg`, as are the other charts.
  std::string title;
  std::string caption;
  std::string x_title;
  Strings ticks;
  std::vector<Series> series;
  bool has_dots = true;
};

/// Counts, shaded by their share of the row; or scores up to 1, blank where they are not finite.
struct Heatmap {
  std::string id;
  std::string title;
  std::string caption;
  Strings rows;
  Strings columns;
  std::vector<std::vector<double>> cells;
  Style style = Style::count;
};

/// The same labelled points in several layouts.
struct Scatter {
  struct Panel {
    std::string title;
    std::string caption;
    at::Tensor points;  ///< [points, 2]
  };
  std::string id;
  std::string title;
  std::string caption;
  Strings classes;
  Indices labels;
  Strings names;
  at::Tensor thumbnails;  ///< [points, side, side, 3], or undefined.
  std::vector<Panel> panels;
  int64_t first_shown = 0;
};

/// Points against two axes on one scale, with a fitted line.
struct PointChart {
  struct Point {
    std::string label;
    Cell x;
    Cell y;
    size_t kind = 0;  ///< Among `kinds`.
  };
  std::string id;
  std::string title;
  std::string caption;
  std::string x_title;
  std::string y_title;
  Strings kinds;
  std::vector<Point> points;
  Series line;                                           ///< Its intervals make a band. The diagonal is drawn too.
  std::function<double(double)> warp = std::identity();  ///< From a rate to its place along either axis.
};

struct Gallery {
  struct Item {
    at::Tensor picture;  ///< [height, width, 3]
    std::string title;
    Strings lines;
  };
  std::vector<Item> items;
  bool is_large = false;
};

using Block = std::variant<Table, LineChart, Heatmap, Scatter, PointChart, Gallery>;

struct Section {
  std::string title;
  std::string text;
  std::vector<Block> blocks;
  /// Gives further blocks that are slow to make and that only a report shows; see `Result::complete`.
  std::function<std::vector<Block>()> later;
};

/// A headline figure.
struct Highlight {
  std::string label;
  std::string value;
  std::string detail;
};

/// One conclusion, for a reader who will go no further.
struct Finding {
  enum class Level : uint8_t { problem, check, fact };

  std::string kind;
  Level level = Level::fact;
  std::string text;
  std::string evidence;
  std::string uncertainty;
  std::string command;  ///< That goes deeper, as it is typed.
  std::string model;    ///< Empty if it is about the data, or about all the models.

  std::string level_name() const { return std::array{"problem", "check", "fact"}[static_cast<size_t>(level)]; }
  /// "problem: leakage", or the kind alone for a fact.
  std::string heading() const { return level == Level::fact ? kind : level_name() + ": " + kind; }
};

/// A figure for each image, by its name.
using ByImage = std::map<std::string, double>;

/// What a command found, in a form that every renderer can show. All its strings are plain text.
struct Result {
  std::string command;
  std::string title;
  std::string subject;  ///< What was measured on what.
  std::string verdict;  ///< One sentence.
  std::vector<Highlight> highlights;
  std::vector<Finding> findings;
  bool fails = false;  ///< A check that was asked for, which the exit status then says.
  int64_t ranks = 1;
  Strings notes;
  std::vector<Section> sections;
  std::map<std::string, std::string> files;  ///< Further files for `--out`, and their content.
  Json values = Json::object();
  Json run = Json::object();  ///< All that is needed to repeat it. Any `options` overrule those that were given.

  /// What a caller in the same process gets besides, and the names of their rows. No renderer shows them.
  std::map<std::string, at::Tensor> tensors;
  Strings row_names;
  /// The share of each image's answers that were right: under a shifted set's name, or under "" for the main figure.
  std::map<std::string, ByImage> answers;
  /// How such a caller saves a result whose --out is one file.
  std::function<void(const fs::path&)> save_alone;

  Json to_json() const;
  void drop_repeated_notes();
  /// Makes the blocks that were left for later. To be called before a report is rendered.
  void complete();

  /// Calls `visit` on every block of that type, in order.
  template <class T, class Visit>
  void for_each(Visit visit) const {
    for (const Section& section : sections) {
      for (const Block& block : section.blocks) {
        if (const T* match = std::get_if<T>(&block)) visit(*match);
      }
    }
  }
};

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
inline Json or_null(double value) { return std::isfinite(value) ? Json(value) : Json(); }

/// A cell's value for people to read: "0.512", "87.5%", "1,200".
std::string show(const Json& value, Style style);
/// The same, with any deviation: "0.512 ± 0.003".
std::string show(const Cell& cell, Style style);

}  // namespace unseen
