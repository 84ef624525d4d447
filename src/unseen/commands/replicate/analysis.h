#pragma once

#include "unseen/commands/replicate/scores.h"
#include "unseen/metrics/line_fit.h"

namespace unseen::replicate {

struct AnalysisOptions {
  Strings standard;
  std::string relative_to;
  std::string scale = "logit";
  int64_t resamples = 100'000;
  Strings votes;

  void describe(Fields& fields);
};

/// One model on both test sets.
struct Entry {
  Score before;
  Score after;
  bool is_standard = true;  ///< The lines are fitted to it.
  double old_rank = 0;
  double new_rank = 0;
  std::optional<double> effective_robustness;
  bool is_extrapolated = false;  ///< Its original accuracy is outside those that the line was fitted to.
  std::optional<double> relative_robustness;
  std::optional<std::array<double, 2>> adjusted;  ///< For the selection frequencies: the plug-in and the jackknife.
};

struct ScaledFit {
  const Scale* scale = nullptr;
  std::optional<LineFit> fit;
  int64_t models = 0;
};

/// The models that two test sets have in common, and the lines that they follow.
struct Analysis {
  Analysis(const std::array<Scores, 2>& sets, const AnalysisOptions& options, const Runtime& runtime);

  std::vector<Entry> entries;  ///< The best on the original set first.
  std::array<Strings, 2> unmatched;
  std::vector<ScaledFit> fits;
  std::optional<double> rank_correlation;
  double lost_share = 0;  ///< For these two, see `AdjustedAccuracy`.
  std::map<int64_t, double> plug_in_by_annotators;
  Strings notes;

 private:
  void match(const std::array<Scores, 2>& sets);
  void choose_standard(const Strings& patterns);
  void fit(const Scale& scale, const AnalysisOptions& options, const Runtime& runtime);
  void adjust(const Scores& fresh, const Strings& votes, uint64_t seed);
};

/// `third` is a fresh sample from the original distribution, if there is one.
Result describe(const Analysis& analysis, const std::array<Scores, 2>& sets, const std::optional<Scores>& third,
                const AnalysisOptions& options);

}  // namespace unseen::replicate
