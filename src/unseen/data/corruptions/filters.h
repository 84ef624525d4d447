#pragma once

#include <vector>

#include "unseen/data/corruptions/picture.h"

namespace unseen::corrupt {

/// What lies before a row that starts a b c.
enum class Border : uint8_t {
  repeat,  ///< a a a
  mirror,  ///< c b a
  pivot    ///< d c b
};

/// The place among `count` that stands for `place`, which may be outside them.
inline int64_t inside(int64_t place, int64_t count, Border border) {
  if (place >= 0 && place < count) return place;
  if (border == Border::repeat || count == 1) return place < 0 ? 0 : count - 1;
  const int64_t skipped = border == Border::pivot ? 1 : 0;
  const int64_t period = 2 * (count - skipped);
  place = (place % period + period) % period;
  return place < count ? place : period - 1 + skipped - place;
}

struct Weight {
  int64_t down = 0;
  int64_t across = 0;
  double value = 0;
};
using Kernel = std::vector<Weight>;

/// Each value becomes the weighted sum of those at the kernel's offsets from it.
Picture filtered(const Picture& picture, const Kernel& kernel, Border border);

Picture gaussian(const Picture& picture, double deviation, int64_t radius, Border border);
/// Cut at four deviations, with the edges repeated.
Picture gaussian(const Picture& picture, double deviation);

/// A trail to one side, at that angle in degrees, as ImageMagick's motion blur leaves.
Picture streaked(const Picture& picture, int64_t radius, double deviation, double angle);

/// Adds to `sum` the centre of the picture, enlarged by `zoom` to the picture's size.
void add_zoomed(const Picture& picture, double zoom, const Picture& sum);

}  // namespace unseen::corrupt
