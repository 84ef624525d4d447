#pragma once

#include "unseen/detectors/detector.h"
#include "unseen/features/pass.h"

namespace unseen::ood {

/// Values that the user gave in place of a grid, by detector and parameter.
using Overrides = std::map<std::string, std::map<std::string, std::vector<double>>>;

/// From items such as "knn.k=10". A parameter that is given twice has both values.
Overrides parse_overrides(const Strings& typed);

/// A detector at one layer, on its way from a grid of settings to scores.
struct Entrant {
  const Detector* detector = nullptr;
  std::string layer;
  std::vector<Parameter> parameters;
  Settings settings;  ///< The first parameter varies fastest. Once one is chosen, it is the only one.
  State state;
  Scorer scorer;

  /// Unless it `searches`, each parameter has only its usual value. Throws if an override is not possible.
  void make_grid(const Sizes& sizes, const Overrides& overrides, bool searches);
};

/// What detectors are fitted to.
struct Material {
  Lens lens;
  Strings classes;  ///< The name of each label.
  Examples train;
  Examples validation;
  std::vector<Examples> outliers;  ///< For validation.

  Sizes sizes(const std::string& layer) const { return {train.size(), train.column(layer).size(1), lens.head.size()}; }
};

/// What a pass must keep for them. The head is taken to be linear only if the lens has one that is.
PassRequest request_for(const std::vector<Entrant>& entrants, const Lens& lens, Strings layers);

/// Gives each its state and its scorer. What several need is computed once. Returns their notes.
Strings fit_all(std::vector<Entrant>& entrants, const Material& material, const Runtime& runtime);

/// Each one's [rows, settings]. Throws if a score is not finite. If `extras` is given, it gets `Rows::extras`.
std::vector<at::Tensor> score_all(std::span<const Entrant> entrants, const Examples& set, const Lens& lens,
                                  const Runtime& runtime, const std::string& task, NamedTensors* extras = nullptr);

}  // namespace unseen::ood
