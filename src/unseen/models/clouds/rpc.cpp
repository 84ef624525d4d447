// RPC: Ren et al. 2022, arXiv:2202.03377. An edge convolution, the frequency grouping of GDANet, and PCT's attention.
#include <ATen/ops/cat.h>
#include <ATen/ops/threshold.h>

#include "unseen/core/format.h"
#include "unseen/models/clouds/network.h"

namespace unseen::clouds {
namespace {

using ops::Activation::relu;
constexpr int64_t group_size = 256;

/// How far each point's features are from a weighted mean of those that are near them: [batch, points].
at::Tensor sharpness(const at::Tensor& features) {
  const c10::NoGradGuard unrecorded;
  // Minus a quarter of each squared distance, as one product.
  const at::Tensor lengths = features.square().sum(2, /*keepdim=*/true) / -4;
  const at::Tensor ones = lengths.new_ones(lengths.sizes());
  at::Tensor closeness =
      ops::products(at::cat({features / 2, lengths, ones}, 2), at::cat({features, ones, lengths}, 2));
  closeness.diagonal(0, 1, 2).fill_(1);  // So that the nearest is the point itself, whatever the rounding.
  const at::Tensor others = ops::largest(closeness, 64).slice(2, 1);
  closeness.diagonal(0, 1, 2).zero_();
  constexpr double reach = 0.2;
  const at::Tensor shares =
      ops::softmax_points(at::threshold_(closeness, -reach * reach / 4, -1000)).mT().gather(2, others);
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
    // The scores are symmetric, so this has a column for each query, and nothing large need be transposed.
    const at::Tensor shares = ops::softmax_points(ops::products(queries, queries));
    // A column of ones gives each key's total share, so that the second normalisation is on the narrow side.
    const at::Tensor values = at::cat({value(x), x.new_ones({x.size(0), x.size(1), 1})}, 2);
    const std::vector<at::Tensor> sums = ops::products(shares, values.mT()).split_with_sizes({x.size(2), 1}, 2);
    return x + output(x - sums[0] / (sums[1] + 1e-9), relu);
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
    const at::Tensor edges = at::cat({near - points.unsqueeze(2), near}, 3).flatten(0, 1);
    return on_edges[1].max_over(on_edges[0](edges, relu)).relu().unflatten(0, {points.size(0), -1});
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
    x = leaky(fuse.max_over(at::cat(all, 2)));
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

std::unique_ptr<Backbone> load_rpc(const Config& config, const Weights& weights, Size input) {
  Rpc network(config, weights);
  weights.ignore(R"(^conv11?\.1\.|\.k_conv\.)");  // The authors' files hold these twice.
  return backbone_of(std::move(network), input);
}

}  // namespace
}  // namespace unseen::clouds

unseen::Architecture unseen::rpc() {
  return clouds::architecture("RPC", clouds::load_rpc, "linear3", 30, clouds::group_size);
}
