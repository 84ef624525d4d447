#include "unseen/data/recipe.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/_upsample_nearest_exact2d.h>

#include <cmath>

#include "unseen/core/format.h"

namespace unseen {

at::Tensor resize(const at::Tensor& pixels, Size size, Filter filter) {
  if (size == Size{pixels.size(0), pixels.size(1)}) return pixels;
  const at::Tensor planes = pixels.contiguous().unsqueeze(0).permute({0, 3, 1, 2});
  const std::array<int64_t, 2> shape = {size.height, size.width};
  const at::Tensor resized = filter == Filter::bicubic    ? at::_upsample_bicubic2d_aa(planes, shape, false)
                             : filter == Filter::bilinear ? at::_upsample_bilinear2d_aa(planes, shape, false)
                                                          : at::_upsample_nearest_exact2d(planes, shape);
  return resized[0].permute({1, 2, 0});
}

at::Tensor Recipe::frame(const at::Tensor& pixels) const {
  if (pixels.is_floating_point()) return pixels;
  Size size = {pixels.size(0), pixels.size(1)};
  if (squash.height > 0) {
    size = squash;
  } else if (shorter_side > 0) {
    constexpr int64_t thinnest = 500;  // The resized copy grows with the proportion.
    const int64_t shorter = std::min(size.height, size.width);
    if (std::max(size.height, size.width) > thinnest * shorter) {
      throw Error("",
                  sformat("it is {} x {}, and the limit on proportions is {} to 1", size.width, size.height, thinnest),
                  "crop it");
    }
    size = {size.height * shorter_side / shorter, size.width * shorter_side / shorter};
  }
  if (crops ? size.height < input.height || size.width < input.width : size != input) {
    throw Error("",
                sformat("it is {} x {}, and without a resize the model needs {} x {}", size.width, size.height,
                        input.width, input.height),
                "resize the images, or let the checkpoint's recipe do it");
  }
  const auto start = [&](int64_t margin) {
    return rounds_crop ? std::lrint(static_cast<double>(margin) / 2) : margin / 2;
  };
  return resize(pixels, size, filter)
      .narrow(0, start(size.height - input.height), input.height)
      .narrow(1, start(size.width - input.width), input.width);
}

at::Tensor Recipe::normalise(const at::Tensor& framed) const {
  if (framed.is_floating_point()) return framed.permute({0, 3, 1, 2});
  std::array<std::array<float, 256>, 3> values{};
  for (size_t channel = 0; channel < 3; ++channel) {
    for (int level = 0; level < 256; ++level) {
      values[channel][level] = static_cast<float>((level * rescale - mean[channel]) / deviation[channel]);
    }
  }
  const std::span<const uint8_t> levels = elements<uint8_t>(framed);
  const at::Tensor result = at::empty(framed.sizes(), at::kFloat);
  const std::span<float> out = elements<float>(result);
  for (size_t pixel = 0; pixel < out.size(); pixel += 3) {
    for (size_t channel = 0; channel < 3; ++channel) out[pixel + channel] = values[channel][levels[pixel + channel]];
  }
  return result.permute({0, 3, 1, 2});
}

std::string Recipe::describe() const {
  const char* method = name_of(filter);
  std::string text = squash.height > 0  ? sformat("resize to {} x {} ({})", squash.width, squash.height, method)
                     : shorter_side > 0 ? sformat("shorter side {} ({})", shorter_side, method)
                                        : "no resize";
  if (crops) text += sformat(", centre crop {} x {}", input.width, input.height);
  return text + sformat(", divide by {:.6g}, mean {} {} {}, std {} {} {}", 1 / rescale, mean[0], mean[1], mean[2],
                        deviation[0], deviation[1], deviation[2]);
}

}  // namespace unseen
