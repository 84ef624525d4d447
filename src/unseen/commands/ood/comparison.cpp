#include "unseen/commands/ood/comparison.h"

namespace unseen::ood {

void Comparison::add(std::vector<Entrant> newcomers, const Material& material, const Overrides& overrides,
                     const Runtime& runtime, Strings& notes) {
  if (newcomers.empty()) return;
  const int64_t earlier = std::ssize(entrants);
  std::ranges::move(compete(newcomers, material, choosing, scored, overrides, runtime, notes),
                    std::back_inserter(outcomes));
  std::ranges::move(newcomers, std::back_inserter(entrants));
  Outcome& last = outcomes.back();
  for (size_t set = 0; set < last.extras.size() && !right.empty(); ++set) {
    if (scored[set].is_outlier() || !last.extras[set].contains("classes")) break;
    std::ranges::copy(to_vector<double>(last.extras[set].at("classes") == to_tensor(scored[set].set.labels)),
                      std::back_inserter(last.right));
  }

  // The style alone is a check on the sets, and would flag every change of lighting.
  chosen = std::ranges::max(first_indices(std::ssize(entrants)), {}, [&](int64_t i) {
    return std::pair(entrants[i].detector->name != "sem-style", outcomes[i].validation_auroc);
  });
  if (chosen >= earlier && calibration.size() > 0) {
    calibration_scores = to_vector<double>(
        score_all(std::span(entrants).subspan(chosen, 1), calibration, material.lens, runtime, "Calibrating").front());
  }
  for (int64_t i = 0; i < std::ssize(entrants); ++i) {
    entrants[i].scorer = nullptr;
    if (i != chosen) entrants[i].state = {};
  }
}

std::vector<DepthPoint> compare_layers(const Comparison& comparison, const Material& material, Overrides overrides,
                                       const Runtime& runtime) {
  const Indices suited = indices_where(std::ssize(comparison.entrants),
                                       [&](int64_t i) { return comparison.entrants[i].detector->suits_any_layer(); });
  if (suited.empty()) return {};
  Runtime quiet = runtime;
  quiet.progress = nullptr;
  overrides.erase("residual");  // Its dimensions are for one width.
  const Lens& lens = material.lens;
  const Rows some = Reader{material.train, lens, lens.embedding}.sample(64, 0);
  const Scoreboard board(comparison.scored, runtime.seed);
  Progress progress(runtime.progress, {.task = "Comparing layers", .unit = "layer", .total = std::ssize(lens.layers)});
  std::vector<DepthPoint> points;
  for (const std::string& layer : lens.layers) {
    progress.advance();
    std::vector<Entrant> entrants = gathered(comparison.entrants, suited);
    std::vector<Outcome> outcomes = gathered(comparison.outcomes, suited);
    if (layer != entrants.front().layer) {
      const at::Tensor values = some.column(layer);
      if (layer != lens.embedding && values.sizes() == some.h.sizes() && values.allclose(some.h, 1e-4, 1e-6)) continue;
      for (Entrant& entrant : entrants) entrant = {entrant.detector, layer};
      Strings notes;
      outcomes = compete(entrants, material, comparison.choosing, comparison.scored, overrides, quiet, notes);
    }
    for (size_t i = 0; i < entrants.size(); ++i) {
      points.push_back({entrants[i].detector->name, layer, entrants[i].settings.front(), outcomes[i].validation_auroc});
      for (const char* kind : {"near", "far"}) {
        if (board.sets_of(kind).empty()) continue;
        const MeanAuroc auroc = board.auroc(outcomes[i].scored, board.sets_of(kind));
        points.back().aurocs[kind] = {auroc.estimate().value, auroc.interval(board.labels())};
      }
    }
  }
  return points;
}

}  // namespace unseen::ood
