// RankFeat (Song et al. 2022).

#include <ATen/ops/linalg_eigh.h>

#include "unseen/detectors/detector.h"
#include "unseen/detectors/network.h"

namespace unseen::ood {
namespace {
namespace rankfeat_parts {

/// Subtracts each image's leading singular component, in place. It comes from the smaller of the two Gram matrices.
void remove_rank_one(const at::Tensor& output, Layout layout) {
  const at::Tensor matrices = (layout == Layout::map ? output.flatten(2) : output).to(at::kFloat);
  const bool is_tall = matrices.size(1) > matrices.size(2);
  const at::Tensor wide = is_tall ? matrices.mT() : matrices;
  const at::Tensor axis =
      std::get<1>(at::linalg_eigh(wide.bmm(wide.mT()).to(at::kCPU, at::kDouble))).slice(2, -1).to(wide.options());
  const at::Tensor component = axis.bmm(axis.mT().bmm(wide));
  output.sub_((is_tall ? component.mT() : component).reshape(output.sizes()));
}

Scorer scorer(const State& /*state*/, const Lens& lens) {
  return [&lens, layers = spatial_layers(lens)](const Rows& rows, const Settings& /*settings*/) {
    const std::span last = std::span(layers).last(std::min<size_t>(2, layers.size()));
    at::Tensor sum = rows.z.new_zeros(rows.z.sizes());
    for (const LayerInfo& layer : last) {
      Taps taps;
      taps.want(layer.name, [&](const at::Tensor& x) { remove_rank_one(x, layer.layout); });
      sum += lens.head(features_of(lens, rows.pixels, lens.embedding, taps));
    }
    return -(sum / std::ssize(last)).logsumexp(1, /*keepdim=*/true);
  };
}

}  // namespace rankfeat_parts
}  // namespace

Detector rankfeat() {
  using namespace rankfeat_parts;
  return {"rankfeat",
          "energy without the leading singular component of the last two layers",
          "arXiv:2209.08590",
          {.weights = true, .layers = true, .images = true},
          nullptr,
          nullptr,
          scorer};
}

}  // namespace unseen::ood
