#include "unseen/metrics/tsne.h"

#include <ATen/ops/stack.h>

#include <cmath>
#include <numeric>

#include "unseen/core/interval.h"
#include "unseen/core/random.h"
#include "unseen/metrics/neighbours.h"
#include "unseen/metrics/pca.h"
#include "unseen/ops/distances.h"
#include "unseen/ops/kernels/repulsion.h"

namespace unseen {
namespace {

struct Link {
  int32_t row = 0;
  float weight = 0;
};

/// A Gaussian over one row's neighbours, as wide as gives that perplexity.
std::vector<Link> calibrated(const std::vector<Neighbour>& neighbours, double perplexity) {
  const double nearest = neighbours.front().distance;
  const double span = std::max(neighbours.back().distance - nearest, 1e-30);
  std::vector<Link> links(neighbours.size());
  double total = 0;
  Interval log_sharpness = {-10, 30};
  for (int round = 0; round < 24; ++round) {
    const double middle = (log_sharpness.low + log_sharpness.high) / 2;
    const double sharpness = std::exp(middle) / span;
    double energy = total = 0;
    for (size_t i = 0; i < links.size(); ++i) {
      const auto exponent = static_cast<float>(std::min(sharpness * (neighbours[i].distance - nearest), 40.0));
      links[i] = {neighbours[i].row, std::exp(-exponent)};
      total += links[i].weight;
      energy += links[i].weight * exponent;
    }
    (std::log(total) + energy / total > std::log(perplexity) ? log_sharpness.low : log_sharpness.high) = middle;
  }
  for (Link& link : links) link.weight /= static_cast<float>(total);
  return links;
}

/// Symmetric, with a sum of 1 over all rows.
std::vector<std::vector<Link>> affinities(const at::Tensor& x, double perplexity, const Runtime& runtime) {
  const int64_t count = x.size(0);
  const at::Tensor points = ops::Centred(x).rows;
  const auto neighbours = nearest_rows(points, points, std::max<int64_t>(std::lround(3 * perplexity), 1), runtime);
  std::vector<std::vector<Link>> own(count);
  runtime.for_each(count, [&](int64_t row) { own[row] = calibrated(neighbours[row], perplexity); });
  std::vector<std::vector<Link>> both = own;
  for (int32_t row = 0; row < count; ++row) {
    for (const Link& link : own[row]) both[link.row].push_back({row, link.weight});
  }
  runtime.for_each(count, [&](int64_t row) {
    std::ranges::sort(both[row], {}, &Link::row);
    std::vector<Link> merged;
    for (const Link& link : both[row]) {
      if (merged.empty() || merged.back().row != link.row) merged.push_back({link.row});
      merged.back().weight += link.weight / static_cast<float>(2 * count);
    }
    both[row] = merged;
  });
  return both;
}

/// One coordinate of every point, under gradient descent with momentum and a gain of its own for each.
struct Axis {
  explicit Axis(std::vector<float> start)
      : places(std::move(start)),
        pulls(places.size()),
        pushes(places.size()),
        speeds(places.size()),
        gains(places.size(), 1) {}

  void step(float exaggeration, float push_scale) {
    constexpr float momentum = 0.8F;
    constexpr float longest = 5;
    const float rate = static_cast<float>(places.size()) / exaggeration;
    for (size_t i = 0; i < places.size(); ++i) {
      const float gradient = exaggeration * pulls[i] - push_scale * pushes[i];
      gains[i] = gradient * speeds[i] < 0 ? gains[i] + 0.2F : gains[i] * 0.8F + 0.01F;
      speeds[i] = std::clamp(momentum * speeds[i] - rate * gains[i] * gradient, -longest, longest);
      places[i] += speeds[i];
    }
  }

  std::vector<float> places;
  std::vector<float> pulls;
  std::vector<float> pushes;
  std::vector<float> speeds;
  std::vector<float> gains;
};

}  // namespace

at::Tensor tsne(const at::Tensor& x, double perplexity, const Runtime& runtime) {
  constexpr int early_steps = 250;
  constexpr int steps = 750;
  constexpr int64_t block = 128;
  const int64_t count = x.size(0);
  TORCH_CHECK(count >= 2 && count <= most_tsne_rows);
  const auto links = affinities(x, std::min(perplexity, static_cast<double>(count - 1) / 3), runtime);

  at::Tensor start = project_2d(x).points;
  start = start * (1e-4 / std::max(start.select(1, 0).std().item<double>(), 1e-20));
  Random random(runtime.seed, "t-SNE");
  for (float& value : elements<float>(start)) value += static_cast<float>(2e-6 * (random.uniform() - 0.5));
  Axis across(to_vector<float>(start.select(1, 0)));
  Axis up(to_vector<float>(start.select(1, 1)));
  const std::span<const float> xs = across.places;
  const std::span<const float> ys = up.places;
  std::vector<float> totals(count);
  for (int step = 0; step < steps; ++step) {
    runtime.for_each((count + block - 1) / block, [&](int64_t job) {
      for (int64_t i = job * block; i < std::min(count, (job + 1) * block); ++i) {
        const ops::kernels::Repulsion push = ops::kernels::repulsion(xs[i], ys[i], xs, ys);
        across.pushes[i] = push.x;
        up.pushes[i] = push.y;
        totals[i] = push.total - 1;  // Which is its own share.
        std::array<float, 2> pull{};
        for (const auto [row, weight] : links[i]) {
          const float dx = xs[i] - xs[row];
          const float dy = ys[i] - ys[row];
          const float strength = weight / (1 + dx * dx + dy * dy);
          pull = {pull[0] + strength * dx, pull[1] + strength * dy};
        }
        across.pulls[i] = pull[0];
        up.pulls[i] = pull[1];
      }
    });
    const double total = std::max(std::accumulate(totals.begin(), totals.end(), 0.0), 1e-12);
    for (Axis* axis : {&across, &up}) axis->step(step < early_steps ? 12 : 1, static_cast<float>(1 / total));
  }
  const at::Tensor points = at::stack({to_tensor(across.places), to_tensor(up.places)}, 1);
  return points - points.mean(0);
}

}  // namespace unseen
