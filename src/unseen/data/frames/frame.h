#pragma once

#include <bitset>

#include "unseen/core/random.h"
#include "unseen/data/frames/keypoints.h"
#include "unseen/data/recipe.h"

namespace unseen::multimodal {

/// What a frame may hold. The first two are images, and the first three modalities.
enum Kind : uint8_t { rgb, depth, keypoints, mask };
inline constexpr std::array kind_names = {"rgb", "depth", "keypoints", "mask"};
inline constexpr std::array images = {rgb, depth};
inline constexpr std::array modalities = {rgb, depth, keypoints};
using Kinds = std::bitset<kind_names.size()>;

constexpr Kind other_image(Kind image) { return image == rgb ? depth : rgb; }

/// In a mask, a pixel that neither the loss nor a score counts.
constexpr uint8_t ignored = 255;

/// One view of a person, by Kind: a picture; the depth map of data/depth.h; keypoints; and the part that each pixel
/// shows, [height, width, 1] in 8 bits. They are aligned, and any may be undefined.
using Frame = std::array<at::Tensor, kind_names.size()>;

/// Of a frame with an image.
inline Size size_of(const Frame& frame) { return unseen::size_of(frame[frame[rgb].defined() ? rgb : depth]); }

/// A square of a frame, which may reach beyond it.
struct Window {
  int64_t top = 0;
  int64_t left = 0;
  int64_t side = 0;
  bool is_mirrored = false;

  /// The smallest that shows it all.
  static Window around(Size size);
  /// As those augmentations move it.
  static Window drawn(const Frame& frame, const Strings& augmentations, Random random);
};

inline const Strings frame_augmentations = {"none", "crop", "wide-crop", "flip"};

/// For each part, its namesake on the other side of the body, or else itself.
Indices mirror_parts(const Strings& parts);

/// What the window shows, as `side` x `side` pixels. A joint outside it is not visible.
Frame seen_through(const Window& window, Frame frame, int64_t side, const Indices& mirrors = {});

}  // namespace unseen::multimodal
