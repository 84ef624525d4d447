#include "unseen/data/augmentation.h"

#include <ATen/ops/constant_pad_nd.h>

#include <cmath>
#include <numbers>

#include "unseen/core/format.h"
#include "unseen/data/clouds/wolfmix.h"

namespace unseen {
namespace {

/// Half of the image's area or more, in proportions within 4:3 of the image's own.
at::Tensor random_part(const at::Tensor& pixels, Random& random) {
  const double area = 0.5 + 0.5 * random.uniform();
  const double stretch = std::pow(4.0 / 3, 2 * random.uniform() - 1);
  at::Tensor part = pixels;
  for (const int64_t axis : {0, 1}) {
    const int64_t whole = pixels.size(axis);
    const double share = std::sqrt(axis == 0 ? area / stretch : area * stretch);
    const int64_t length = std::clamp<int64_t>(std::llround(share * static_cast<double>(whole)), 1, whole);
    part = part.narrow(axis, random.below(whole - length + 1), length);
  }
  return part;
}

/// 8% of the image's area or more, in proportions from 3:4 to 4:3 (Szegedy et al. 2015). Undefined if none fits.
at::Tensor any_part(const at::Tensor& pixels, Random& random) {
  const Size whole = size_of(pixels);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = (0.08 + 0.92 * random.uniform()) * static_cast<double>(whole.area());
    const double stretch = std::pow(4.0 / 3, 2 * random.uniform() - 1);
    const Size part = {std::llround(std::sqrt(area / stretch)), std::llround(std::sqrt(area * stretch))};
    if (part.area() == 0 || part.height > whole.height || part.width > whole.width) continue;
    const at::Tensor band = pixels.narrow(0, random.below(whole.height - part.height + 1), part.height);
    return band.narrow(1, random.below(whole.width - part.width + 1), part.width);
  }
  return {};
}

/// About the centre, taking the nearest pixel, with white where the image ends.
at::Tensor rotated(const at::Tensor& pixels, double degrees) {
  const at::Tensor source = pixels.contiguous();
  at::Tensor result = source.new_full(source.sizes(), 255);
  const int64_t height = source.size(0);
  const int64_t width = source.size(1);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const auto* from = source.data_ptr<uint8_t>();
  auto* to = result.data_ptr<uint8_t>();
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column, to += 3) {
      const double down = row + 0.5 - height / 2.0;
      const double across = column + 0.5 - width / 2.0;
      const double y = sine * across + cosine * down + height / 2.0;
      const double x = cosine * across - sine * down + width / 2.0;
      if (y < 0 || y >= height || x < 0 || x >= width) continue;
      std::copy_n(from + 3 * (static_cast<int64_t>(y) * width + static_cast<int64_t>(x)), 3, to);
    }
  }
  return result;
}

/// By up to an eighth of each side, with black where the image ends.
at::Tensor shifted(const at::Tensor& pixels, Random& random) {
  const Size most = size_of(pixels) / Size{8, 8};
  const int64_t down = random.below(2 * most.height + 1) - most.height;
  const int64_t across = random.below(2 * most.width + 1) - most.width;
  return at::constant_pad_nd(pixels, {0, 0, across, -across, down, -down});
}

/// SimCLR's strengths at a half (Chen et al. 2020). The hue is turned about the grey axis.
at::Tensor jittered(const at::Tensor& pixels, Random& random) {
  const at::Tensor luma = to_tensor<float>({0.299, 0.587, 0.114}).unsqueeze(1);
  at::Tensor x = pixels.to(at::kFloat);
  const auto stretch = [&](const at::Tensor& from) {
    x = ((x - from) * (0.6 + 0.8 * random.uniform()) + from).clamp_(0, 255);
  };
  if (random.uniform() < 0.8) {
    stretch(x.new_zeros({}));
    stretch(x.matmul(luma).mean());
    stretch(x.matmul(luma));
    const double angle = 0.2 * std::numbers::pi * (2 * random.uniform() - 1);
    x = x * std::cos(angle) + (x.roll(1, 2) - x.roll(-1, 2)) * (std::sin(angle) * std::numbers::inv_sqrt3) +
        x.mean(2, /*keepdim=*/true) * (1 - std::cos(angle));
  }
  if (random.uniform() < 0.2) x = x.matmul(luma).expand_as(x);
  return x.round().clamp_(0, 255).to(at::kByte);
}

}  // namespace

Strings augmentation_names() {
  Strings names = picture_augmentations;
  names.insert(names.end(), cloud_augmentations.begin(), cloud_augmentations.end());
  return names;
}

void require_augmentations(const Strings& names, const Recipe& recipe, bool may_mix) {
  for (const std::string& name : names) {
    if (name == "none" || contains(cloud_augmentations, name) == recipe.takes_clouds()) continue;
    throw Error("--augment", sformat("'{}' is for {}", name, recipe.takes_clouds() ? "pictures" : "point clouds"),
                recipe.takes_clouds() ? "choose from " + joined(cloud_augmentations, ", ") : "leave it out");
  }
  if (recipe.takes_depth && contains(names, "jitter"))
    throw Error("--augment", "a depth map has no colours to jitter", "leave 'jitter' out");
  if (contains(names, "wolfmix") && distinct(names).size() > 1)
    throw Error("--augment", "wolfmix is all the others already", "give it alone");
  if (mixes_clouds(names) && !may_mix)
    throw Error("--augment", "only `unseen finetune` trains on mixed clouds", "give pointwolf,scale");
}

at::Tensor augment(const at::Tensor& pixels, const Strings& names, const Recipe& recipe, Random random) {
  if (is_cloud(pixels))
    return augment_cloud(recipe.frame(pixels), names, QuickRandom(random.below(int64_t{1} << 53), "cloud"));
  const at::Tensor part = contains(names, "wide-crop") ? any_part(pixels, random) : at::Tensor();
  at::Tensor view = part.defined() ? resize(part, recipe.input, recipe.filter) : recipe.frame(pixels);
  if (contains(names, "crop")) view = resize(random_part(view, random), recipe.input, recipe.filter);
  if (contains(names, "shift")) view = shifted(view, random);
  if (contains(names, "flip") && random.below(2) == 1) view = view.flip(1);
  if (contains(names, "rotate")) view = rotated(view, 20 * random.uniform() - 10);
  return contains(names, "jitter") ? jittered(view, random) : view;
}

}  // namespace unseen
