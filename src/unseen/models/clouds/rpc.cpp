// RPC: Ren et al. 2022, arXiv:2202.03377. An edge convolution, the frequency grouping of GDANet, and PCT's attention.
#include <ATen/ops/cat.h>

#include "unseen/core/format.h"
#include "unseen/models/clouds/network.h"

namespace unseen::clouds {
namespace {

constexpr ops::Activation relu = ops::Activation::relu;
constexpr int64_t group_size = 256;

/// How far each point's features are from a weighted mean of those that are near them: [batch, points].
at::Tensor sharpness(const at::Tensor& features) {
  const c10::NoGradGuard unrecorded;
  const at::Tensor lengths = features.square().sum(2);
  const at::Tensor closeness =
      ops::products(features * 2, features).sub_(lengths.unsqueeze(1)).sub_(lengths.unsqueeze(2)).clamp_max_(-1e-30);
  closeness.diagonal(0, 1, 2).zero_();
  const at::Tensor others = ops::largest(closeness, 64).slice(2, 1);
  const at::Tensor is_far = closeness <= -0.04;
  const at::Tensor weights = closeness.clamp_min_(-1).div_(4).exp_().masked_fill_(is_far, 0);
  const at::Tensor shares = weights.gather(2, others) / weights.sum(2, /*keepdim=*/true);
  return (features - ops::gather_sum(features, others, shares)).square().sum(2);
}

/// Attention without a softmax, from all the points to a group of them. So keys and values can be multiplied first.
struct GroupAttention {
  explicit GroupAttention(const Weights& w)
      : query({(w / "theta").affine({64, 128, 1})}),
        key({(w / "phi").affine({64, 128, 1})}),
        value({(w / "g").affine({64, 128, 1})}),
        output(normed(w, "W.0", {128, 64, 1}, "W.1")) {
    if (w.is_new()) w.get("W.1.weight", 128).zero_();
  }

  /// The group is the points with the highest `scores`.
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& scores) const {
    const at::Tensor group = ops::gather_points(x, ops::largest(scores, group_size).unsqueeze(1)).squeeze(1);
    return x + output(ops::products(query(x), ops::products(value(group).mT(), key(group).mT()) / group_size));
  }

  ops::Linear query;
  ops::Linear key;
  ops::Linear value;
  ops::NormedLinear output;
};

/// Offset attention (Guo et al. 2021), whose queries are its keys.
struct OffsetAttention {
  explicit OffsetAttention(const Weights& w)
      : query({(w / "q_conv").affine({64, 256, 1}, /*has_bias=*/false)}),
        value({(w / "v_conv").affine({256, 256, 1})}),
        output(normed(w, "trans_conv", {256, 256, 1}, "after_norm")) {
    if (w.has("k_conv.weight") && !w.get("k_conv.weight", {64, 256, 1}).equal(w.get("q_conv.weight", {64, 256, 1})))
      throw Error("", "its q_conv and k_conv differ, and RPC shares their weights", "give a checkpoint of RPC itself");
  }

  at::Tensor operator()(const at::Tensor& x) const {
    const at::Tensor queries = query(x);
    // The scores are symmetric, so column i holds those of query i. The floor keeps denormal numbers, which are slow,
    // out of the product.
    const at::Tensor scores = ops::products(queries, queries);
    const at::Tensor odds = scores.sub_(scores.detach().amax(2).unsqueeze(1)).clamp_min_(-44).exp_();
    // Both normalisations are applied to the narrow side of the product.
    const at::Tensor shares = odds.sum(1).reciprocal().unsqueeze(2);
    const at::Tensor sums = ops::products(odds, at::cat({value(x) * shares, shares}, 2).mT());
    return x + output(x - sums.slice(2, 0, -1) / (sums.slice(2, -1) + 1e-9), relu);
  }

  ops::Linear query;
  ops::Linear value;
  ops::NormedLinear output;
};

struct Rpc {
  Rpc(const Config& config, const Weights& w)
      : neighbours(config.count("neighbours", 1)),
        on_edges{normed(w, "conv1.0", {64, 6, 1, 1}, "bn1"), normed(w, "conv11.0", {128, 64, 1, 1}, "bn11")},
        sharp(w / "SGCAM_1s"),
        gentle(w / "SGCAM_1g"),
        on_points{normed(w / "pt_last", "conv1", {256, 256, 1}, "bn1", /*has_bias=*/false),
                  normed(w / "pt_last", "conv2", {256, 256, 1}, "bn2", /*has_bias=*/false)},
        fuse(normed(w, "conv_fuse.0", {1024, 1280, 1}, "conv_fuse.1", /*has_bias=*/false)),
        hidden(config, w, 1024) {
    for (int number = 1; number <= 4; ++number) blocks.emplace_back(w / sformat("pt_last.sa{}", number));
    (w / "bn12").batch_norm(256);  // Stored, and never used.
  }

  at::Tensor local_features(const at::Tensor& points) const {
    const at::Tensor near = ops::gather_points(points, ops::nearest_points(points, neighbours));
    at::Tensor edges = at::cat({near - points.unsqueeze(2), near}, 3);
    for (const ops::NormedLinear& layer : on_edges) edges = layer(edges, relu);
    return ops::max_points(edges.flatten(0, 1)).unflatten(0, {points.size(0), -1});
  }

  at::Tensor operator()(const at::Tensor& points, Trail& trail) const {
    at::Tensor x = local_features(points);
    if (trail.ends_at(x, "the edge convolution")) return {};
    const at::Tensor scores = sharpness(x.detach());
    const at::Tensor grouped = x = at::cat({sharp(x, scores), gentle(x, -scores)}, 2);
    if (trail.ends_at(x, "attention to the sharp and the gentle points")) return {};
    for (const ops::NormedLinear& layer : on_points) x = layer(x, relu);
    std::vector<at::Tensor> all;
    for (const OffsetAttention& block : blocks) {
      x = all.emplace_back(block(x));
      if (trail.ends_at(x, sformat("attention block {}", all.size()))) return {};
    }
    all.push_back(grouped);
    x = leaky(ops::max_points(fuse(at::cat(all, 2))));
    return trail.ends_at(x, "the maximum over the points") ? at::Tensor() : hidden(x, trail);
  }

  int64_t neighbours;
  std::vector<ops::NormedLinear> on_edges;
  GroupAttention sharp;
  GroupAttention gentle;
  std::vector<ops::NormedLinear> on_points;
  std::vector<OffsetAttention> blocks;
  ops::NormedLinear fuse;
  HiddenLayers hidden;
};

std::unique_ptr<Backbone> load(const Config& config, const Weights& weights, Size input) {
  Rpc network(config, weights);
  weights.ignore(R"(^conv11?\.1\.|\.k_conv\.)");  // The authors' files hold these twice.
  return backbone_of(std::move(network), input);
}

}  // namespace
}  // namespace unseen::clouds

unseen::Architecture unseen::rpc() {
  return clouds::architecture("RPC", clouds::load, "linear3", 30, clouds::group_size);
}
