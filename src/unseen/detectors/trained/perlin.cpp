#include "unseen/detectors/trained/perlin.h"

#include <complex>

namespace unseen::ood {

at::Tensor perlin_noise(Size size, int64_t most_octave, Random& random) {
  using Point = std::complex<double>;
  const Size cells = {int64_t{1} << random.below(most_octave + 1), int64_t{1} << random.below(most_octave + 1)};
  const Point turn = std::polar(1.0, std::numbers::pi * (random.uniform() - 0.5));
  // The lattice covers twice the image each way, so that no turn leaves it.
  const int64_t stride = 2 * cells.width + 1;
  std::vector<Point> slopes((2 * cells.height + 1) * stride);
  for (Point& slope : slopes) slope = std::polar(1.0, 2 * std::numbers::pi * random.uniform());
  const auto eased = [](double t) { return t * t * t * (t * (6 * t - 15) + 10); };

  at::Tensor noise = at::empty({size.height, size.width}, at::kFloat);
  for (int64_t i = 0; float& value : elements<float>(noise)) {
    const auto [row, column] = std::div(i++, size.width);
    const Point place = turn * Point((column + 0.5) / size.width - 0.5, (row + 0.5) / size.height - 0.5);
    const double x = (place.real() + 1) * cells.width;
    const double y = (place.imag() + 1) * cells.height;
    const auto left = static_cast<int64_t>(x);
    const auto top = static_cast<int64_t>(y);
    const auto from = [&](int64_t down, int64_t across) {
      const Point& slope = slopes[(top + down) * stride + left + across];
      return slope.real() * (x - left - across) + slope.imag() * (y - top - down);
    };
    const auto along = [&](int64_t down) { return from(down, 0) + (from(down, 1) - from(down, 0)) * eased(x - left); };
    value = static_cast<float>(std::numbers::sqrt2 * (along(0) + (along(1) - along(0)) * eased(y - top)));
  }
  return noise;
}

}  // namespace unseen::ood
