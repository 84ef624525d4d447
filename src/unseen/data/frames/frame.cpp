#include "unseen/data/frames/frame.h"

#include <ATen/ops/constant_pad_nd.h>

namespace unseen::multimodal {

Window Window::around(Size size) {
  const int64_t side = std::max(size.height, size.width);
  return {(size.height - side) / 2, (size.width - side) / 2, side};
}

Window Window::drawn(const Frame& frame, const Strings& augmentations, Random random) {
  const Size size = size_of(frame);
  Window window = around(size);
  const bool is_wide = contains(augmentations, "wide-crop");
  if (is_wide || contains(augmentations, "crop")) {
    const double least = is_wide ? 0.08 : 0.6;
    const double area =
        (least + (1.2 - least) * random.uniform()) * (is_wide ? size.area() : window.side * window.side);
    window.side = std::max<int64_t>(std::llround(std::sqrt(area)), 1);
    const auto start = [&](int64_t axis, int64_t length) {
      double centre = length * (is_wide ? random.uniform() : 0.4 + 0.2 * random.uniform());
      if (is_wide && frame[keypoints].defined()) {
        const at::Tensor seen = frame[keypoints].select(1, axis).masked_select(frame[keypoints].select(1, 2) > 0);
        centre = std::lerp(seen.min().item<double>(), seen.max().item<double>(), centre / length);
      }
      return std::clamp<int64_t>(std::llround(centre), 0, length - 1) - window.side / 2;
    };
    window.left = start(0, size.width);
    window.top = start(1, size.height);
  }
  window.is_mirrored = contains(augmentations, "flip") && random.below(2) == 1;
  return window;
}

Indices mirror_parts(const Strings& parts) {
  Indices mirrors = first_indices(std::ssize(parts));
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::string name = folded(parts[part]);
    const auto other = std::ranges::find(parts, replaced(name, "left", "right"), folded);
    if (other != parts.end() && folded(*other) != name) std::swap(mirrors[part], mirrors[other - parts.begin()]);
  }
  return mirrors;
}

Frame seen_through(const Window& window, Frame frame, int64_t side, const Indices& mirrors) {
  const auto [height, width] = size_of(frame);
  const Indices margins = {
      0, 0, -window.left, window.left + window.side - width, -window.top, window.top + window.side - height};
  for (const Kind kind : {rgb, depth, mask}) {
    at::Tensor& image = frame[kind];
    if (!image.defined()) continue;
    image = resize(at::constant_pad_nd(image, margins, kind == mask ? ignored : 0), {side, side},
                   kind == rgb ? Filter::bilinear : Filter::nearest);
    image = (window.is_mirrored ? image.flip(1) : image).contiguous();
  }
  if (window.is_mirrored && frame[mask].defined()) {
    for (uint8_t& part : elements<uint8_t>(frame[mask])) part = part == ignored ? part : mirrors[part];
  }
  if (at::Tensor& joints = frame[keypoints]; joints.defined()) {
    joints = joints.index_select(0, to_tensor(window.is_mirrored ? Indices(mirror_joints.begin(), mirror_joints.end())
                                                                 : first_indices(joint_count)));
    const at::Tensor points = joints.narrow(1, 0, 2);
    points.sub_(to_tensor<float>({static_cast<float>(window.left), static_cast<float>(window.top)}))
        .mul_(static_cast<double>(side) / window.side);
    joints.select(1, 2).mul_(points.ge(0).logical_and(points < side).all(1));
    if (window.is_mirrored) points.select(1, 0).neg_().add_(side);
  }
  return frame;
}

}  // namespace unseen::multimodal
