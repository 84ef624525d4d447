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

}  // namespace

std::vector<Outcome> compete(std::vector<Entrant>& entrants, const Material& material, const Sets& choosing,
                             const Sets& scored, const Runtime& runtime, Strings& notes) {
  const auto score = [&](const Sets& sets, const char* task) {
    std::vector<std::vector<at::Tensor>> scores(sets.size());
    std::ranges::transform(sets, scores.begin(), [&](const Kind<Examples>& part) {
      return score_all(entrants, part.set, material.lens, runtime, task + part.name);
    });
    return [scores](int64_t entrant, int64_t setting) {
      Scores own(scores.size());
      for (size_t set = 0; set < own.size(); ++set)
        own[set] = to_vector<double>(scores[set][entrant].select(1, setting));
      return own;
    };
  };
  std::ranges::copy(fit_all(entrants, material, runtime), std::back_inserter(notes));

  std::vector<Outcome> outcomes(entrants.size());
  const auto tried = score(choosing, "Tuning on ");
  const Scoreboard board(choosing, {}, runtime.seed);
  runtime.for_each(std::ssize(entrants), [&](int64_t i) {
    std::vector<double> aurocs(entrants[i].settings.size());
    // Rounded, so that the first of equal settings wins whatever the order of summing.
    for (int64_t setting = 0; setting < std::ssize(aurocs); ++setting)
      aurocs[setting] = std::round(board.auroc(tried(i, setting), board.sets_of("")).estimate().value * 1e12) / 1e12;
    const int64_t best = std::ranges::max_element(aurocs) - aurocs.begin();
    outcomes[i] = {aurocs[best], edges_of(entrants[i], aurocs, best), tried(i, best)};
    entrants[i].settings = {Setting(entrants[i].settings[best])};
  });
  const auto tested = score(scored, "Scoring ");
  for (int64_t i = 0; i < std::ssize(entrants); ++i) outcomes[i].scored = tested(i, 0);
  return outcomes;
}

}  // namespace unseen::ood
