#include "unseen/commands/paper_protocol.h"

#include <set>

namespace unseen::paper {

ModelOptions preprocessing(ModelOptions options, Size input) {
  options.size = {std::to_string(input.height)};
  options.filter = "bilinear";
  return options;
}

PoolOptions pooling(const ModelInfo& model) {
  const bool gives_tokens = model.layers.front().layout == Layout::tokens && model.architecture != "CvT";
  return {.pool = gives_tokens ? "first" : "mean"};
}

SeparabilityOptions scoring(SeparabilityOptions options) {
  options.neighbours = 500;
  options.restarts = 1;
  options.probe_split = {{500, 360}};
  return options;
}

int64_t seen_clusters(const Strings& unseen) {
  std::set<std::string> names;
  for (const std::string& name : unseen) names.insert(folded(name));
  return names == std::set<std::string>{"orchid", "poppy", "rose", "sunflower", "tulip"} ? 95 : 0;
}

}  // namespace unseen::paper
