// DGCNN: Wang et al. 2019, arXiv:1801.07829. Each edge convolution joins the points that are near in its own input.
#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/models/clouds/network.h"
#include "unseen/ops/pool.h"

namespace unseen::clouds {
namespace {

struct Dgcnn {
  Dgcnn(const Config& config, const Weights& w)
      : neighbours(config.count("neighbours", 1)),
        fuse(normed(w, "conv5.0", {1024, 512, 1}, "bn5", /*has_bias=*/false)),
        hidden(config, w, 2048) {
    for (int64_t inputs = 3; const int64_t outputs : {64, 64, 128, 256}) {
      const size_t number = convolutions.size() + 1;
      convolutions.emplace_back(w.get(sformat("conv{}.0.weight", number), {outputs, 2 * inputs, 1, 1}),
                                (w / sformat("bn{}", number)).batch_norm(outputs));
      inputs = outputs;
    }
  }

  at::Tensor operator()(at::Tensor x, Trail& trail) const {
    std::vector<at::Tensor> scales;
    for (const ops::EdgeConv& convolve : convolutions) {
      x = scales.emplace_back(leaky(convolve(x, ops::nearest_points(x, neighbours))));
      if (trail.ends_at(x, sformat("edge convolution {}", scales.size()))) return {};
    }
    x = leaky(fuse(at::cat(scales, 2)));
    x = at::cat({ops::max_points(x), ops::mean_positions(x)}, 1);
    return trail.ends_at(x, "the maximum and the mean over the points") ? at::Tensor() : hidden(x, trail);
  }

  int64_t neighbours;
  std::vector<ops::EdgeConv> convolutions;
  ops::NormedLinear fuse;
  HiddenLayers hidden;
};

std::unique_ptr<Backbone> load_dgcnn(const Config& config, const Weights& weights, Size input) {
  weights.ignore(R"(^conv[1-5]\.1\.)");  // The authors' files hold each batch norm twice.
  return backbone_of(Dgcnn(config, weights), input);
}

}  // namespace
}  // namespace unseen::clouds

unseen::Architecture unseen::dgcnn() { return clouds::architecture("DGCNN", clouds::load_dgcnn, "linear3", 20); }
