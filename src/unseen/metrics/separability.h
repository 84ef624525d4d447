#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "unseen/core/options.h"
#include "unseen/core/runtime.h"
#include "unseen/metrics/estimate.h"

namespace unseen {

struct SeparabilityOptions {
  std::string rank_by = "knn";
  int64_t restarts = 20;
  int64_t folds = 5;
  int64_t neighbours = 0;
  // For matching published tables, and not on offer by themselves.
  int64_t clusters = 0;                               ///< K, if not the number of classes.
  std::optional<std::array<int64_t, 2>> probe_split;  ///< In place of folds: rows to fit to, and rows to test on.

  void describe(Fields& fields);
};

/// One layer's score under one index.
struct LayerScore {
  double value = 0;
  Interval interval;
  Json details = Json::object();
};

/// One index at every layer.
struct IndexCurve {
  std::string name;  ///< "nmi", "knn" or "probe".
  std::string title;
  double chance = 0;
  Indices left_out;  ///< The classes that are too small for it.
  std::vector<LayerScore> layers;
  Ranking ranking;
  double ceiling = 1;         ///< What perfect separation scores.
  bool beats_chance = false;  ///< The best layer does, allowing for its being the best of many.
};

/// A layer chosen on one half of the rows and scored on the other, which a maximum over layers cannot flatter.
struct HeldOutChoice {
  int64_t layer = 0;
  double score_when_chosen = 0;
  LayerScore score;
};

struct Separability {
  std::vector<IndexCurve> curves;
  size_t ranking_curve = 0;
  std::optional<HeldOutChoice> held_out;  ///< Absent if a half is too small to score.
  Indices folds;                          ///< The probe's fold for each row; -1 where the row was left out.
  Indices halves;                         ///< 0 for the rows that chose the held-out layer, 1 for those that scored it.

  const IndexCurve& ranked() const { return curves[ranking_curve]; }
};

/// Whether two classes have two groups each, which is the least that can be scored.
bool can_score(const Labels& labels);

/// Scores those `rows`, which are in order, of every layer. `labels` are those of the chosen rows.
Separability score_layers(const std::vector<at::Tensor>& layers, const Indices& rows, const Labels& labels,
                          const SeparabilityOptions& options, const Runtime& runtime, const std::string& task);

/// One index of one layer, as `score_layers` gives it. The classes that are too small for it are left out.
LayerScore score_index(const std::string& name, const at::Tensor& x, const Labels& labels,
                       const SeparabilityOptions& options, uint64_t seed);

struct IndexInfo {
  std::string name;
  std::string title;
  std::string meaning;

  std::string short_title() const { return title.substr(0, title.find(' ')); }
};
std::vector<IndexInfo> separability_indices();
IndexInfo separability_index(const std::string& name);

}  // namespace unseen
