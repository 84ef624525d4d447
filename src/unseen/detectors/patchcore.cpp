// PatchCore (Roth et al. 2022), as anomalib has it or, with the parameter `original`, as the authors' code does.

#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/im2col.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include "unseen/core/format.h"
#include "unseen/detectors/detector.h"
#include "unseen/detectors/network.h"
#include "unseen/metrics/coreset.h"
#include "unseen/ops/distances.h"
#include "unseen/ops/pool.h"

namespace unseen::ood {
namespace {
namespace patchcore_parts {

constexpr int64_t projected_width = 128;
constexpr int64_t original_width = 1024;
constexpr int64_t support = 9;

at::Tensor shrunk(const at::Tensor& positions) { return at::adaptive_avg_pool1d(positions, original_width); }

/// What describes each position's 3 x 3 neighbourhood, as a map.
at::Tensor neighbourhoods(const at::Tensor& map, bool is_original) {
  if (!is_original) return at::avg_pool2d(map, 3, 1, 1);
  return ops::as_map(shrunk(at::im2col(map, {3, 3}, {1, 1}, {1, 1}, {1, 1}).mT()), map.size(2));
}

/// [images, down, across, width]: the lens's layers side by side, on the grid of the first.
at::Tensor patches_of(const Rows& rows, const Lens& lens, const Setting& setting) {
  const bool is_original = setting.at("original") > 0;
  const std::vector<LayerInfo> layers = spatial_layers(lens);
  std::vector<at::Tensor> maps = maps_of(lens, rows.pixels, layers, at::kCPU);
  const Indices grid = maps.front().sizes().slice(2).vec();
  for (at::Tensor& map : maps) {
    map = neighbourhoods(map, is_original);
    map = ops::as_grid(map.sizes().slice(2) == at::IntArrayRef(grid) ? map : at::upsample_bilinear2d(map, grid, false));
  }
  const at::Tensor patches = at::cat(maps, 3);
  require_finite(patches, layers.front().name,
                 gathered(rows.set.features->catalog.names, gathered(rows.set.rows, rows.places)));
  return is_original ? shrunk(patches.flatten(1, 2)).unflatten(1, grid) : patches;
}

/// The coreset is chosen among short random projections. The network then runs again for the chosen patches, so that
/// the others are never held.
State fit(const Fitting& fitting) {
  const Setting& setting = fitting.settings.front();
  const auto patches = [&](const Rows& rows) { return patches_of(rows, fitting.lens, setting).flatten(1, 2); };
  const at::Tensor first = patches(fitting.train.rows({0}))[0];
  const at::Tensor centre = first.mean(0);
  const int64_t per_image = first.size(0);
  const int64_t total = per_image * fitting.train.size();
  const int64_t count = std::max<int64_t>(static_cast<int64_t>(setting.at("coreset") * static_cast<double>(total)), 1);
  require_memory(static_cast<double>(sizeof(float) * (total * projected_width + 3 * count * first.size(1))),
                 "--coreset", sformat("keeping {} of {} patches", with_commas(count), with_commas(total)),
                 "lower it, or use fewer images with --per-class, or smaller ones with --size");

  const at::Tensor signs = at::empty({projected_width, first.size(1)}, at::kFloat);
  QuickRandom random(fitting.runtime.seed, "projection");
  for (float& value : elements<float>(signs)) value = random.below(2) == 0 ? -1 : 1;
  const ops::RowBank projection(signs);
  Indices chosen =
      coreset(fitting.train
                  .map(
                      fitting.runtime, "Describing patches",
                      [&](const Rows& rows) {
                        return projection.dot(patches(rows).sub_(centre).flatten(0, 1)).unflatten(0, {-1, per_image});
                      },
                      fitting.runtime.ranks)
                  .flatten(0, 1),
              count, fitting.runtime);
  std::ranges::sort(chosen);

  const at::Tensor bank = at::empty({std::ssize(chosen), first.size(1)}, at::kFloat);
  fitting.train.map(fitting.runtime, "Filling the bank", [&](const Rows& rows) {
    const int64_t start = rows.places.front() * per_image;
    const auto from = std::ranges::lower_bound(chosen, start);
    const Indices own(from, std::ranges::lower_bound(chosen, (rows.places.back() + 1) * per_image));
    bank.narrow(0, from - chosen.begin(), std::ssize(own))
        .copy_(patches(rows).flatten(0, 1).index_select(0, to_tensor(own) - start) - centre);
    return to_tensor(rows.places);
  });
  return {{"bank", bank}, {"centre", centre}};
}

Scorer scorer(const State& state, const Lens& lens) {
  const at::Tensor bank = state.at("bank");
  return [bank, search = ops::DistanceBank(bank), centre = state.at("centre"), &lens](const Rows& rows,
                                                                                      const Settings& settings) {
    const at::Tensor grid = patches_of(rows, lens, settings.front()).sub_(centre);
    const at::Tensor queries = grid.flatten(0, 2);
    Indices matches(queries.size(0));
    search.for_each(queries, [&](int64_t query, std::span<const float> distances, float /*offset*/) {
      matches[query] = std::ranges::min_element(distances) - distances.begin();
    });
    const at::Tensor maps = rows.extras["maps"] =
        bank.index_select(0, to_tensor(matches)).sub_(queries).norm(2, 1).view(grid.sizes().slice(0, 3));
    if (settings.front().at("original") > 0) return maps.square_().amax({1, 2}).to(at::kDouble).unsqueeze(1);

    // The worst patch counts for less if it is about as far from the neighbours of its match as from the match.
    const auto [distances, places] = maps.flatten(1).max(1);
    std::vector<double> scores = to_vector<double>(distances);
    for (int64_t image = 0; image < std::ssize(scores) && bank.size(0) > 1; ++image) {
      const int64_t worst = image * grid.size(1) * grid.size(2) + elements<int64_t>(places)[image];
      search.for_each(
          bank.narrow(0, matches[worst], 1), [&](int64_t /*query*/, std::span<const float> apart, float /*offset*/) {
            const at::Tensor ranked = to_tensor(std::vector(apart.begin(), apart.end()));
            ranked[matches[worst]] = -HUGE_VALF;
            const at::Tensor near = std::get<1>(ranked.topk(std::min(support, bank.size(0)), 0, /*largest=*/false));
            scores[image] *= 1 - (bank.index_select(0, near) - queries[worst]).norm(2, 1).softmax(0)[0].item<double>();
          });
    }
    return to_tensor(scores).unsqueeze(1);
  };
}

std::vector<Parameter> parameters(const Sizes& /*sizes*/) {
  return {{"coreset", 0.1, {}, 1e-6, 1}, {"original", 0, {}, 0, 1, /*is_whole=*/true}};
}

}  // namespace patchcore_parts
}  // namespace

Detector patchcore() {
  using namespace patchcore_parts;
  return {"patchcore",
          "the distance from the worst patch to a coreset of normal ones",
          "arXiv:2106.08265",
          {.images = true, .patches = true, .defects = true},
          parameters,
          fit,
          scorer};
}

}  // namespace unseen::ood
