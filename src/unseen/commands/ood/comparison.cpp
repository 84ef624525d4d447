#include "unseen/commands/ood/comparison.h"

namespace unseen::ood {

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
  const Scoreboard board(comparison.scored, {}, runtime.seed);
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
