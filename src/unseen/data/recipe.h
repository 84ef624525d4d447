#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "unseen/core/tensor.h"
#include "unseen/core/text.h"

namespace unseen {

struct Size {
  int64_t height = 0;
  int64_t width = 0;

  int64_t area() const { return height * width; }
  /// How many whole `patch`es fit down and across.
  Size operator/(const Size& patch) const { return {height / patch.height, width / patch.width}; }
  bool operator==(const Size&) const = default;
};

/// Of [height, width, channels], or a batch of those.
inline Size size_of(const at::Tensor& pixels) { return {pixels.size(-3), pixels.size(-2)}; }

constexpr int64_t largest_input_side = 4096;

enum class Filter : uint8_t { nearest, bilinear, bicubic };

inline const char* name_of(Filter filter) {
  return std::array{"nearest", "bilinear", "bicubic"}[static_cast<size_t>(filter)];
}

/// How an image becomes a network's input: resize, crop the centre, rescale, normalise. A floating-point image is one
/// already, and its values pass unchanged.
struct Recipe {
  Size squash;               ///< Resize to exactly this, if set;
  int64_t shorter_side = 0;  ///< or keep the proportions, if this is set; or do not resize.
  Filter filter = Filter::bilinear;
  Size input;                ///< What the network receives.
  bool crops = true;         ///< If not, the image must be of the input's size by then.
  bool rounds_crop = false;  ///< An odd margin is halved to even (timm, torchvision), not down (transformers).
  double rescale = 1.0 / 255;
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> deviation = {1, 1, 1};

  /// Not 0 for a network of point clouds. Its `input` is then {points, 1}, of which a crop takes the first.
  int64_t fewest_points = 0;
  int64_t neighbours = 0;  ///< Of each point, if that network has a graph.

  /// For an encoder of depth maps, whose images are those of data/depth.h. It has no use for `mean` and `deviation`.
  bool takes_depth = false;

  bool takes_clouds() const { return fewest_points > 0; }
  /// Throws if that network cannot run on so few, naming `where` they are.
  void require_enough(int64_t points, const std::string& where = "") const;

  /// What an image of that size is resized to. Throws if it cannot be framed.
  Size resized(Size size) const;
  /// The resize and the crop. [height, width, 3] 8-bit in and out, or a batch of those, on any device. Or a cloud.
  at::Tensor frame(const at::Tensor& pixels) const;
  /// Framed images [batch, height, width, 3] as fp32 [batch, 3, height, width], stored channels last.
  at::Tensor normalise(const at::Tensor& framed) const;

  /// The reverse, for one input: [3, height, width] in, 8-bit [height, width, 3] out.
  at::Tensor picture_of(const at::Tensor& input) const;

  /// Takes the resize and the crop from what was typed for --size: "224", or "256" and "224".
  void set_size(const Strings& typed);

  /// "shorter side 256 (bicubic), centre crop 224 x 224, mean ..., std ..."
  std::string describe() const;
};

/// Antialiased and rounded to 8 bits, as Pillow resizes. [height, width, 3] in and out, or a batch of those.
at::Tensor resize(const at::Tensor& pixels, Size size, Filter filter);
/// The same by way of fp32, which is how a GPU has to do it. A level may differ by one.
at::Tensor resize_as_floats(const at::Tensor& pixels, Size size, Filter filter);

}  // namespace unseen
