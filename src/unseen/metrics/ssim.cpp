#include "unseen/metrics/ssim.h"

namespace unseen {

double ssim(const at::Tensor& a, const at::Tensor& b, int64_t window) {
  const int64_t channels = a.size(2);
  const int64_t line = a.size(1) * channels;
  const int64_t places = line - (window - 1) * channels;
  const auto count = static_cast<double>(window * window);
  constexpr double mean_floor = 0.01 * 255 * 0.01 * 255;
  constexpr double variance_floor = 0.03 * 255 * 0.03 * 255;

  // Of x, y, x^2 + y^2 and xy. Whole numbers are exact, and a difference of running sums survives their overflow.
  using Sums = std::array<uint32_t, 4>;
  std::vector<Sums> columns(line);
  std::vector<Sums> running(line + channels);
  const auto add_row = [&](int64_t row, uint32_t sign) {
    const uint8_t* xs = elements<uint8_t>(a).data() + row * line;
    const uint8_t* ys = elements<uint8_t>(b).data() + row * line;
    for (int64_t i = 0; i < line; ++i) {
      const uint32_t x = xs[i];
      const uint32_t y = ys[i];
      const Sums terms = {x, y, x * x + y * y, x * y};
      for (size_t k = 0; k < terms.size(); ++k) columns[i][k] += sign * terms[k];
    }
  };
  double total = 0;
  for (int64_t row = 0; row < a.size(0); ++row) {
    add_row(row, 1);
    if (row + 1 < window) continue;
    for (int64_t i = 0; i < line; ++i)
      std::ranges::transform(running[i], columns[i], running[i + channels].begin(), std::plus());
    for (int64_t i = 0; i < places; ++i) {
      const auto mean = [&](size_t k) { return (running[i + window * channels][k] - running[i][k]) * (1 / count); };
      const double squares = mean(0) * mean(0) + mean(1) * mean(1);
      const double product = mean(0) * mean(1);
      const double unbias = count / (count - 1);
      total += (2 * product + mean_floor) * (2 * unbias * (mean(3) - product) + variance_floor) /
               ((squares + mean_floor) * (unbias * (mean(2) - squares) + variance_floor));
    }
    add_row(row + 1 - window, -1);
  }
  return total / static_cast<double>(places * (a.size(0) - window + 1));
}

}  // namespace unseen
