// In terms of p = x + y and m = x - y, SSIM needs only the sums of p, m and their squares over the window: four times
// the covariance is var(p) - var(m), and twice the sum of the variances is var(p) + var(m).
#include "unseen/metrics/ssim.h"

namespace unseen {

double ssim(const at::Tensor& a, const at::Tensor& b, int64_t window) {
  const int64_t channels = a.size(2);
  const int64_t line = a.size(1) * channels;
  const int64_t reach = (window - 1) * channels;
  const auto count = static_cast<double>(window * window);
  const double mean_floor = 2 * (0.01 * 255) * (0.01 * 255) * count * count;
  const double variance_floor = 2 * (0.03 * 255) * (0.03 * 255) * count * (count - 1);

  // A line for each of the four. Whole numbers are exact, and a difference of running sums survives their overflow.
  constexpr int64_t terms = 4;
  std::vector<uint32_t> columns(terms * line);
  std::vector<uint32_t> running(terms * line);
  const std::vector<uint8_t> blank(line);
  const auto row_of = [&](const at::Tensor& image, int64_t row) {
    return row < 0 ? blank.data() : &elements<uint8_t>(image)[row * line];
  };
  double total = 0;
  for (int64_t row = 0; row < a.size(0); ++row) {
    const std::array entering = {row_of(a, row), row_of(b, row)};
    const std::array leaving = {row_of(a, row - window), row_of(b, row - window)};
#pragma omp simd
    for (int64_t i = 0; i < line; ++i) {
      const auto add = [&](int64_t term, int16_t next, int16_t last) {
        const auto change = static_cast<int16_t>(next - last);
        columns[term * line + i] += change;
        columns[(term + 2) * line + i] += change * static_cast<int16_t>(next + last);
      };
      add(0, entering[0][i] + entering[1][i], leaving[0][i] + leaving[1][i]);
      add(1, entering[0][i] - entering[1][i], leaving[0][i] - leaving[1][i]);
    }
    if (row + 1 < window) continue;
    for (int64_t channel = 0; channel < channels; ++channel) {
      std::array<uint32_t, terms> sums{};
      for (int64_t i = channel; i < line; i += channels) {
        for (int64_t term = 0; term < terms; ++term) running[term * line + i] = sums[term] += columns[term * line + i];
      }
    }
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < line - reach; ++i) {
      const auto sum = [&](int64_t term) -> double {
        const int64_t first = term * line + i;
        return static_cast<int32_t>(running[first + reach] - running[first] + columns[first]);
      };
      const double p = sum(0) * sum(0);
      const double m = sum(1) * sum(1);
      const double p_spread = count * sum(2) - p + variance_floor;
      const double m_spread = count * sum(3) - m;
      total += (p - m + mean_floor) * (p_spread - m_spread) / ((p + m + mean_floor) * (p_spread + m_spread));
    }
  }
  return total / static_cast<double>((line - reach) * (a.size(0) - window + 1));
}

}  // namespace unseen
