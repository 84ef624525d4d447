#include "unseen/commands/ood/heat_maps.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/upsample_linear1d.h>
#include <ATen/ops/upsample_nearest1d.h>

#include "unseen/core/format.h"
#include "unseen/data/batch.h"
#include "unseen/data/corruptions/filters.h"
#include "unseen/features/grad_cam.h"

namespace unseen::ood {
namespace {

bool interpolates(const Setting& setting) { return !setting.contains("original") || setting.at("original") > 0; }

/// [pixels, cells]. anomalib repeats each cell, and the authors interpolate; they also mirror the edge differently.
at::Tensor spreading(int64_t cells, int64_t pixels, bool is_original) {
  constexpr double deviation = 4;
  constexpr int64_t radius = 16;
  const at::Tensor each_cell = at::eye(cells, at::kFloat).unsqueeze(0);
  const at::Tensor enlarged =
      is_original ? at::upsample_linear1d(each_cell, {pixels}, false) : at::upsample_nearest1d(each_cell, {pixels});
  const at::Tensor blur = each_cell.new_zeros({pixels, pixels});
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t offset = -radius; offset <= radius; ++offset) {
      const int64_t source =
          corrupt::inside(pixel + offset, pixels, is_original ? corrupt::Border::mirror : corrupt::Border::pivot);
      elements<float>(blur)[pixel * pixels + source] +=
          static_cast<float>(std::exp(-std::pow(offset / deviation, 2) / 2));
    }
  }
  return (blur / blur.sum(1, /*keepdim=*/true)).mm(enlarged[0].t());
}

}  // namespace

HeatMaps::HeatMaps(at::Tensor grids, const Recipe& recipe, const Setting& setting)
    : grids_(std::move(grids)),
      recipe_(recipe),
      down_(spreading(grids_.size(1), recipe.input.height, interpolates(setting))),
      across_(spreading(grids_.size(2), recipe.input.width, interpolates(setting))) {}

at::Tensor HeatMaps::picture(const Examples& set, int64_t image, double reference) const {
  Batch batch = load_batch(*set.data, std::array{set.rows[image]}, recipe_, /*strict=*/false);
  const at::Tensor plain = batch.rows.empty() || set.data->catalog().inputs
                               ? pictures_of(set, {image}, {})[0]
                               : recipe_.picture_of(batch.tensors["image"][0]);
  return at::cat({plain, with_heat(plain, (1.5 * (*this)(image) / std::max(reference, 1e-30) - 1).clamp(0, 1))}, 1);
}

Gallery gallery_of(const Examples& set, const Indices& places, const std::vector<double>& scores,
                   const std::optional<double>& threshold, const std::optional<HeatMaps>& maps,
                   const Runtime& runtime) {
  Gallery gallery = {.is_large = maps.has_value()};
  if (!set.data) return gallery;
  const double reference = threshold.value_or(std::ranges::max(scores) / 1.3);
  const at::Tensor pictures = maps ? at::Tensor() : pictures_of(set, places, runtime);
  for (int64_t i = 0; const int64_t place : places) {
    const char* verdict = !threshold ? "" : scores[place] > *threshold ? ", flagged" : ", not flagged";
    gallery.items.push_back({maps ? maps->picture(set, place, reference) : pictures[i++],
                             sformat("{:.4g}{}", scores[place], verdict),
                             {short_path(set.name(place))}});
  }
  return gallery;
}

}  // namespace unseen::ood
