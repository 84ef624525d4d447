#include "unseen/metrics/localisation.h"

#include <atomic>

namespace unseen {
namespace {

struct Marked {
  float score = 0;
  double share = 0;  ///< Of its region.
};

/// Appends the marked pixels, region by region, and returns the number of regions.
int64_t add_regions(const at::Tensor& map, const at::Tensor& mask, std::vector<Marked>& marked) {
  const int64_t width = mask.size(1);
  const at::Tensor copy = mask.clone(at::MemoryFormat::Contiguous);
  const std::span<bool> left = elements<bool>(copy);
  int64_t regions = 0;
  for (int64_t start = 0; start < copy.numel(); ++start) {
    if (!std::exchange(left[start], false)) continue;
    Indices region = {start};
    for (size_t next = 0; next < region.size(); ++next) {
      const auto [y, x] = std::div(region[next], width);
      for (int64_t v = std::max<int64_t>(y - 1, 0); v < std::min(y + 2, mask.size(0)); ++v) {
        for (int64_t u = std::max<int64_t>(x - 1, 0); u < std::min(x + 2, width); ++u) {
          if (std::exchange(left[v * width + u], false)) region.push_back(v * width + u);
        }
      }
    }
    for (const int64_t pixel : region) marked.push_back({elements<float>(map)[pixel], 1.0 / std::ssize(region)});
    ++regions;
  }
  return regions;
}

}  // namespace

Localisation localisation(const std::function<at::Tensor(int64_t)>& map, const std::vector<at::Tensor>& masks,
                          const Runtime& runtime) {
  std::vector<Marked> marked;
  int64_t regions = 0;
  for (int64_t i = 0; i < std::ssize(masks); ++i) {
    if (masks[i].defined()) regions += add_regions(map(i), masks[i], marked);
  }
  std::ranges::sort(marked, std::greater(), &Marked::score);
  std::vector<float> levels(marked.size());
  std::ranges::transform(marked, levels.begin(), &Marked::score);

  // Unmarked pixels between each marked one and the one before it, and equal to it.
  std::vector<std::array<int64_t, 2>> counts(marked.size() + 1);
  runtime.for_each(std::ssize(masks), [&](int64_t i) {
    const at::Tensor scores = masks[i].defined() ? map(i).masked_select(masks[i].logical_not()) : map(i);
    for (const float score : elements<float>(scores)) {
      const auto place = std::ranges::lower_bound(levels, score, std::greater());
      ++std::atomic_ref(counts[place - levels.begin()][place != levels.end() && *place == score ? 1 : 0]);
    }
  });
  double unmarked = 0;
  for (const auto& [between, equal] : counts) unmarked += static_cast<double>(between + equal);
  if (marked.empty() || unmarked == 0) return {NAN, NAN};

  constexpr double limit = 0.3;
  Localisation areas;
  double rate = 0;
  double found = 0;
  double overlap = 0;
  const auto advance = [&](int64_t false_alarms, double more_found, double more_overlap) {
    const double step = static_cast<double>(false_alarms) / unmarked;
    const double inside = std::clamp(limit - rate, 0.0, step);
    areas.pixel_auroc += step * (found + more_found / 2) / std::ssize(marked);
    if (inside > 0) areas.aupro += inside * (overlap + more_overlap * inside / step / 2) / (limit * regions);
    rate += step;
    found += more_found;
    overlap += more_overlap;
  };
  for (size_t first = 0, end = 0; first < marked.size(); first = end) {
    double shares = 0;
    while (end < marked.size() && levels[end] == levels[first]) shares += marked[end++].share;
    advance(counts[first][0], 0, 0);
    advance(counts[first][1], static_cast<double>(end - first), shares);
  }
  advance(counts.back()[0], 0, 0);
  return areas;
}

}  // namespace unseen
