#include "unseen/data/recipe.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/_upsample_nearest_exact2d.h>

#include <cmath>

#include "unseen/core/format.h"
#include "unseen/data/clouds/cloud.h"
#include "unseen/data/depth.h"

namespace unseen {

namespace {

at::Tensor resample(const at::Tensor& pixels, Size size, Filter filter) {
  if (size == size_of(pixels)) return pixels;
  if (pixels.dim() == 3) return resample(pixels.contiguous().unsqueeze(0), size, filter)[0];
  const at::Tensor planes = pixels.permute({0, 3, 1, 2});
  const std::array<int64_t, 2> shape = {size.height, size.width};
  const at::Tensor resized = filter == Filter::bicubic    ? at::_upsample_bicubic2d_aa(planes, shape, false)
                             : filter == Filter::bilinear ? at::_upsample_bilinear2d_aa(planes, shape, false)
                                                          : at::_upsample_nearest_exact2d(planes, shape);
  return resized.permute({0, 2, 3, 1});
}

}  // namespace

at::Tensor resize_as_floats(const at::Tensor& pixels, Size size, Filter filter) {
  at::Tensor levels = pixels.to(at::kFloat);
  for (const Size step : {Size{pixels.size(-3), size.width}, size})  // Pillow rounds after each axis.
    levels = resample(levels, step, filter).add_(0.5).floor_().clamp_(0, 255);
  return levels.to(at::kByte);
}

at::Tensor resize(const at::Tensor& pixels, Size size, Filter filter) {
  return (pixels.is_cpu() || size == size_of(pixels) ? resample : resize_as_floats)(pixels, size, filter);
}

Size Recipe::resized(Size size) const {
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
  return size;
}

void Recipe::require_enough(int64_t points, const std::string& where) const {
  if (points >= std::max(fewest_points, neighbours)) return;
  throw Error(where,
              sformat("the network cannot run on {}; it needs {}", counted(points, "point"),
                      std::max(fewest_points, neighbours)),
              points < fewest_points ? "use more points, or another network" : "use more points, or lower --graph-k");
}

at::Tensor Recipe::frame(const at::Tensor& pixels) const {
  if (is_cloud(pixels) && crops && takes_clouds()) {
    if (pixels.size(0) >= input.height) return pixels.narrow(0, 0, input.height);
    throw Error("",
                sformat("it has {}, fewer than the {} that are taken of each", counted(pixels.size(0), "point"),
                        with_commas(input.height)),
                "lower --size, or give --resize none to take all that each has");
  }
  if (pixels.is_floating_point()) return pixels;
  const Size size = resized(size_of(pixels));
  const auto start = [&](int64_t margin) {
    return rounds_crop ? std::lrint(static_cast<double>(margin) / 2) : margin / 2;
  };
  return resize(pixels, size, filter)
      .narrow(-3, start(size.height - input.height), input.height)
      .narrow(-2, start(size.width - input.width), input.width);
}

at::Tensor Recipe::normalise(const at::Tensor& framed) const {
  if (framed.is_floating_point()) return framed.permute({0, 3, 1, 2});
  if (takes_depth) return depth_inputs(framed);
  if (!framed.is_cpu()) {
    const at::Tensor result = framed.to(at::kFloat);
    for (int64_t channel = 0; channel < 3; ++channel)
      result.select(3, channel).mul_(rescale / deviation[channel]).sub_(mean[channel] / deviation[channel]);
    return result.permute({0, 3, 1, 2});
  }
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

at::Tensor Recipe::picture_of(const at::Tensor& input) const {
  if (takes_clouds()) return as_picture(input.cpu().squeeze(2).t().contiguous());
  if (takes_depth) return depth_picture(input);
  const auto per_channel = [](const std::array<double, 3>& values) {
    return to_tensor(std::vector(values.begin(), values.end()));
  };
  const at::Tensor levels = (input.cpu().permute({1, 2, 0}) * per_channel(deviation) + per_channel(mean)) / rescale;
  return levels.round().clamp(0, 255).to(at::kByte).contiguous();
}

void Recipe::set_size(const Strings& typed) {
  const int64_t resized = parse_integer(typed.front()).value_or(0);
  const int64_t side = parse_integer(typed.back()).value_or(0);
  if (takes_clouds()) {
    if (typed.size() > 1 || side < 1 || side > largest_input_side)
      throw Error("--size", sformat("'{}' is not a number of points", joined(typed, ",")),
                  sformat("give, say, 1024; at most {}", largest_input_side));
    input.height = side;
    return;
  }
  if (typed.size() > 2 || side < 1 || resized < side || resized > largest_input_side) {
    throw Error("--size", sformat("'{}' is not a size, or a size and a smaller crop", joined(typed, ",")),
                sformat("give, say, 224 or 256,224; at most {}", largest_input_side));
  }
  input = {side, side};
  crops = typed.size() == 2;
  shorter_side = crops ? resized : 0;
  squash = crops ? Size() : input;
}

std::string Recipe::describe() const {
  if (takes_clouds())
    return (crops ? counted(input.height, "point") : "all points") +
           (neighbours > 0 ? sformat(", k = {}", neighbours) : "");
  const char* method = name_of(filter);
  std::string text = squash.height > 0  ? sformat("resize to {} x {} ({})", squash.width, squash.height, method)
                     : shorter_side > 0 ? sformat("shorter side {} ({})", shorter_side, method)
                                        : "no resize";
  if (crops) text += sformat(", centre crop {} x {}", input.width, input.height);
  if (takes_depth) return text + ", 16-bit millimetres as metres from their mean";
  return text + sformat(", divide by {:.6g}, mean {} {} {}, std {} {} {}", 1 / rescale, mean[0], mean[1], mean[2],
                        deviation[0], deviation[1], deviation[2]);
}

}  // namespace unseen
