#include <cmath>

#include "unseen/data/corruptions/filters.h"
#include "unseen/data/corruptions/kinds.h"

namespace unseen::corrupt {
namespace {

/// A disc with a softened edge. Where it touches its grid's border, the softening makes its sum exceed 1.
Kernel disc(double radius, double softness) {
  const auto reach = std::max<int64_t>(8, std::lround(radius));
  const Picture grid({2 * reach + 1, 2 * reach + 1}, 1);
  Kernel kernel;
  for (int64_t y = -reach; y <= reach; ++y) {
    for (int64_t x = -reach; x <= reach; ++x) {
      grid.values()[kernel.size()] = x * x + y * y <= radius * radius ? 1 : 0;
      kernel.push_back({y, x});
    }
  }
  const auto area = static_cast<double>(std::ranges::count(grid.values(), 1.0F));
  const Picture soft = gaussian(grid, softness, reach > 8 ? 2 : 1, Border::pivot);
  for (size_t i = 0; i < kernel.size(); ++i) kernel[i].value = soft.values()[i] / area;
  return kernel;
}

}  // namespace

at::Tensor gaussian_blur(const at::Tensor& pixels, Dose& dose) {
  return gaussian(Picture(pixels), dose.pick({1, 2, 3, 4, 6}, {.4, .6, .7, .8, 1})).pixels();
}

at::Tensor defocus_blur(const at::Tensor& pixels, Dose& dose) {
  const Kernel kernel =
      disc(dose.pick({3, 4, 6, 8, 10}, {.3, .4, .5, 1, 1.5}), dose.pick({.1, .5, .5, .5, .5}, {.4, .5, .6, .2, .1}));
  return filtered(Picture(pixels), kernel, Border::pivot).pixels();
}

at::Tensor glass_blur(const at::Tensor& pixels, Dose& dose) {
  const double deviation = dose.pick({.7, .9, 1, 1.1, 1.5}, {.05, .25, .4, .25, .4});
  const auto reach = dose.pick<int64_t>({1, 2, 2, 3, 4}, {1, 1, 1, 1, 1});
  const at::Tensor blurred = gaussian(Picture(pixels), deviation).pixels();
  const auto [height, width] = size_of(pixels);
  auto* levels = blurred.data_ptr<uint8_t>();
  for (auto passes = dose.pick<int>({2, 1, 3, 2, 2}, {1, 1, 1, 2, 2}); passes > 0; --passes) {
    for (int64_t y = height - reach; y > reach; --y) {
      for (int64_t x = width - reach; x > reach; --x) {
        const int64_t down = dose.random.below(2 * reach) - reach;
        const int64_t across = dose.random.below(2 * reach) - reach;
        // The paper speaks of swapping pixels, but the benchmark's images were made by copying one over the other.
        std::memmove(levels + 3 * (y * width + x), levels + 3 * ((y + down) * width + x + across), 3);
      }
    }
  }
  return gaussian(Picture(blurred), deviation).pixels();
}

at::Tensor motion_blur(const at::Tensor& pixels, Dose& dose) {
  return streaked(Picture(pixels), dose.pick<int64_t>({10, 15, 15, 15, 20}, {6, 6, 6, 8, 9}),
                  dose.pick({3, 5, 8, 12, 15}, {1, 1.5, 2, 2, 2.5}), dose.random.between(-45, 45))
      .pixels();
}

at::Tensor zoom_blur(const at::Tensor& pixels, Dose& dose) {
  // Rounded as NumPy's range rounds it, which decides the size of some crops.
  const double step = (1 + dose.pick({.01, .01, .02, .02, .03}, {.01, .01, .01, .01, .01})) - 1;
  const auto count = dose.pick<int>({12, 16, 11, 13, 11}, {7, 12, 16, 21, 26});
  const Picture picture(pixels);
  const Picture sum(pixels);
  for (int i = 0; i < count; ++i) add_zoomed(picture, 1 + i * step, sum);
  sum.change([share = 1.0F / static_cast<float>(count + 1)](float value) { return value * share; });
  return sum.pixels();
}

}  // namespace unseen::corrupt
