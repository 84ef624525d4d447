#include "unseen/detectors/statistics.h"

#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_vector_norm.h>

#include "unseen/metrics/mixture.h"

namespace unseen::ood {

ClassMeans::ClassMeans(const Reader& reader, int64_t classes, const Pick& pick)
    : counts(at::empty({classes}, at::kDouble).zero_()) {
  reader.for_each([&](const Rows& rows) {
    const auto [values, labels] = pick(rows);
    if (!means.defined()) means = counts.new_zeros({classes, values.size(1)});
    means.index_add_(0, labels, values.to(at::kDouble));
    counts += labels.bincount({}, classes);
  });
  means /= counts.clamp_min(1).unsqueeze(1);
}

Moments::Moments(const Reader& train, bool of_unit_rows, const Runtime& runtime) {
  const auto read = [&](const Rows& rows) {
    const at::Tensor h = rows.h.to(at::kDouble);
    return std::pair(of_unit_rows ? unit_rows(h) : h,
                     train.set.labels.empty() ? h.new_zeros({h.size(0)}, at::kLong) : rows.labels());
  };
  const Reader plain = {train.set, train.lens, train.layer, /*with_logits=*/false};
  const ClassMeans classes(plain, train.set.labels.empty() ? 1 : std::ranges::max(train.set.labels) + 1, read);
  const at::Tensor present = classes.counts.nonzero().squeeze(1);
  shares = classes.counts.index_select(0, present) / train.size();
  mean = shares.matmul(classes.means.index_select(0, present));
  offsets = classes.means.index_select(0, present) - mean;

  // Only the bands on and below the diagonal are summed, each by one thread and so in one order.
  constexpr int64_t band = 96;
  const int64_t width = train.width();
  within = mean.new_zeros({width, width});
  plain.for_each([&](const Rows& rows) {
    const auto [h, labels] = read(rows);
    h.sub_(classes.means.index_select(0, labels));
    const int64_t bands = (width + band - 1) / band;
    runtime.for_each(bands, [&, &x = h](int64_t job) {
      const int64_t end = (bands - job) * band;
      within.slice(0, end - band, end).slice(1, 0, end).addmm_(x.slice(1, end - band, end).t(), x.slice(1, 0, end));
    });
  });
  within = (within.tril() + within.tril(-1).t()) / train.size();
}

const at::Tensor& Moments::whitening() const {
  std::call_once(whitened_, [&] { whitening_ = whitening_of(within, ridge_for(covariance())); });
  return whitening_;
}

const at::Tensor& Moments::axes(const at::Tensor& origin) const {
  std::call_once(decomposed_, [&] {
    const at::Tensor shift = mean - origin;
    axes_ = std::get<1>(at::linalg_eigh(covariance() + shift.outer(shift))).t().flip(0).to(at::kFloat).contiguous();
  });
  return axes_;
}

at::Tensor mean_row(const Reader& reader) {
  const at::Tensor sum = at::empty({reader.width()}, at::kDouble).zero_();
  Reader{reader.set, reader.lens, reader.layer, /*with_logits=*/false}.for_each(
      [&](const Rows& rows) { sum.add_(rows.h.sum(0, /*keepdim=*/false, at::kDouble)); });
  return (sum / reader.size()).to(at::kFloat);
}

std::vector<double> percentiles(const at::Tensor& values, const std::vector<double>& wanted) {
  std::vector<float> all = to_vector<float>(values);
  std::map<double, double> found;
  for (const double percentile : wanted) found[percentile];
  auto from = all.begin();
  for (auto& [percentile, value] : found) {
    const double place = percentile / 100 * static_cast<double>(all.size() - 1);
    const auto below = all.begin() + static_cast<int64_t>(place);
    std::nth_element(std::exchange(from, below), below, all.end());
    value = *below;
    if (below + 1 != all.end())
      value += (place - std::floor(place)) * (*std::min_element(below + 1, all.end()) - value);
  }
  std::vector<double> result(wanted.size());
  std::ranges::transform(wanted, result.begin(), [&](double percentile) { return found.at(percentile); });
  return result;
}

}  // namespace unseen::ood
