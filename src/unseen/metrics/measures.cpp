#include "unseen/metrics/measures.h"

#include <optional>

#include "unseen/metrics/geometry.h"
#include "unseen/metrics/spectrum.h"

namespace unseen {

const std::vector<MeasureInfo>& layer_measures() {
  static const std::vector<MeasureInfo> all = {
      {"logme", "LogME", "The evidence that a linear model explains the classes; higher is better", true},
      {"cdnv", "CDNV", "The spread within classes over the distance between them; lower is better", true},
      {"rankme", "RankMe", "How many directions the features make use of"},
      {"dimension", "intrinsic dimension", "How many coordinates it takes to tell an image from its neighbours"}};
  return all;
}

std::vector<MeasureInfo> all_measures() {
  std::vector<MeasureInfo> all = layer_measures();
  all.push_back({"cka", "CKA", "How alike each two layers are"});
  return all;
}

std::vector<double> measure_layer(const at::Tensor& x, const Labels* labels, const Strings& names) {
  std::optional<Spectrum> spectrum;
  std::vector<double> values;
  for (const std::string& name : names) {
    if (name == "logme" || name == "rankme") {
      if (!spectrum) spectrum.emplace(x, contains(names, "logme") ? labels : nullptr);
      values.push_back(name == "logme" ? spectrum->log_me() : spectrum->rank_me());
    } else {
      values.push_back(name == "cdnv" ? cdnv(x, *labels) : intrinsic_dimension(x));
    }
  }
  return values;
}

}  // namespace unseen
