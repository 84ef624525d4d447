#include "unseen/commands/ood/contest.h"

namespace unseen::ood {
namespace {

/// Those whose chosen value is an end of the grid, with room beyond, and does better than any other.
Strings edges_of(const Entrant& entrant, const std::vector<double>& aurocs, size_t best) {
  Strings names;
  for (const Parameter& parameter : entrant.parameters) {
    const std::vector<double> values = values_of(entrant.settings, parameter.name);
    const auto [least, most] = std::ranges::minmax(values);
    bool is_edge = least < most && ((values[best] == least && least > parameter.least) ||
                                    (values[best] == most && most < parameter.most));
    for (size_t i = 0; i < values.size(); ++i) is_edge &= values[i] == values[best] || aurocs[i] < aurocs[best];
    if (is_edge) names.push_back(parameter.name);
  }
  return names;
}

/// Scores each half of the validation images after fitting to the other. A set of one image has to serve in both.
Scores cross_fitted(const Entrant& entrant, const Material& material, const Sets& choosing, const Runtime& runtime) {
  const auto places = [](const Examples& set, int64_t half) {
    return indices_where(set.size(), [&](int64_t i) { return set.size() == 1 || i % 2 == half; });
  };
  const auto half_of = [&](const Examples& set, int64_t half) { return set.subset(places(set, half)); };
  Scores scores(choosing.size());
  for (const int64_t half : {0, 1}) {
    Material other = material;
    other.validation = half_of(material.validation, 1 - half);
    for (Examples& set : other.outliers) set = half_of(set, 1 - half);
    std::vector<Entrant> refitted = {entrant};
    fit_all(refitted, other, runtime);
    for (size_t set = 0; set < choosing.size(); ++set) {
      const Examples& whole = choosing[set].set;
      const std::vector<double> own =
          to_vector<double>(score_all(refitted, half_of(whole, half), other.lens, runtime, "").front());
      scores[set].resize(whole.size());
      for (size_t i = 0; const int64_t place : places(whole, half)) scores[set][place] = own[i++];
    }
  }
  return scores;
}

}  // namespace

std::vector<Outcome> compete(std::vector<Entrant>& entrants, const Material& material, const Sets& choosing,
                             const Sets& scored, const Overrides& overrides, const Runtime& runtime, Strings& notes) {
  std::vector<NamedTensors> extras;
  const auto score = [&](const Sets& sets, const char* task) {
    std::vector<std::vector<at::Tensor>> scores(sets.size());
    extras.clear();
    std::ranges::transform(sets, scores.begin(), [&](const Kind<Examples>& part) {
      return score_all(entrants, part.set, material.lens, runtime, task + part.name, &extras.emplace_back());
    });
    return [scores](int64_t entrant, int64_t setting) {
      Scores own(scores.size());
      for (size_t set = 0; set < own.size(); ++set)
        own[set] = to_vector<double>(scores[set][entrant].select(1, setting));
      return own;
    };
  };
  for (Entrant& entrant : entrants) {
    if (entrant.settings.empty()) entrant.make_grid(material.sizes(entrant.layer), overrides, /*searches=*/true);
  }
  std::ranges::copy(fit_all(entrants, material, runtime), std::back_inserter(notes));

  std::vector<Outcome> outcomes(entrants.size());
  const auto tried = score(choosing, "Tuning on ");
  const Scoreboard board(choosing, runtime.seed);
  runtime.for_each(std::ssize(entrants), [&](int64_t i) {
    std::vector<double> aurocs(entrants[i].settings.size());
    // Rounded, so that the first of equal settings wins whatever the order of summing.
    for (int64_t setting = 0; setting < std::ssize(aurocs); ++setting)
      aurocs[setting] = std::round(board.auroc(tried(i, setting), board.sets_of("")).estimate().value * 1e12) / 1e12;
    const int64_t best = std::ranges::max_element(aurocs) - aurocs.begin();
    outcomes[i] = {aurocs[best], edges_of(entrants[i], aurocs, best), tried(i, best)};
    entrants[i].settings = {Setting(entrants[i].settings[best])};
  });
  for (size_t i = 0; i < entrants.size(); ++i) {
    if (!entrants[i].detector->needs.learns_validation) continue;
    outcomes[i].choosing = cross_fitted(entrants[i], material, choosing, runtime);
    outcomes[i].validation_auroc = board.auroc(outcomes[i].choosing, board.sets_of("")).estimate().value;
  }
  const auto tested = score(scored, "Scoring ");
  for (int64_t i = 0; i < std::ssize(entrants); ++i) outcomes[i].scored = tested(i, 0);
  if (outcomes.size() == 1) outcomes.front().extras = std::move(extras);
  return outcomes;
}

}  // namespace unseen::ood
