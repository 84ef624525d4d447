#include "unseen/ops/kernels/channels.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/channels.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

/// Calls `use` with x and y as pointers of their types.
template <class Use>
HWY_INLINE void with_types(const ChannelJob& job, Use use) {
  job.x.visit([&](auto* x) HWY_ATTR { job.y.visit([&](auto* y) HWY_ATTR { use(x, y); }); });
}

/// Calls `step(d, column, element)` over the whole map.
template <class Step>
HWY_INLINE void for_elements(int64_t rows, int64_t width, Step step) {
  for (int64_t row = 0; row < rows * width; row += width) {
    for_lanes(width, [=](auto d, int64_t i) HWY_ATTR { step(d, i, row + i); });
  }
}

/// The same, as `step(d, column, element, first, second)`, which adds to two sums for each column. Short runs of rows
/// are summed first, which keeps rounding small.
template <class Step>
HWY_INLINE void sum_elements(int64_t rows, int64_t width, float* sums, Step step) {
  constexpr int64_t run = 256;
  std::vector<float> partial(2 * width);
  for (int64_t start = 0; start < rows; start += run) {
    for_elements(std::min(run, rows - start), width, [=, to = partial.data()](auto d, int64_t i, int64_t at) HWY_ATTR {
      auto first = load(d, to + i);
      auto second = load(d, to + width + i);
      step(d, i, start * width + at, first, second);
      store(d, first, to + i);
      store(d, second, to + width + i);
    });
    for (int64_t i = 0; i < 2 * width; ++i) sums[i] += std::exchange(partial[i], 0);
  }
}

template <class D, class T>
HWY_INLINE hn::Vec<D> passed_gradient(D d, const T* gradient, const T* y, bool rectifies) {
  return rectifies ? hn::IfThenElseZero(hn::Gt(load(d, y), hn::Zero(d)), load(d, gradient)) : load(d, gradient);
}

void sum_moments(const ChannelJob& job, const float* centre, float* sums) {
  job.x.visit([&](const auto* x) HWY_ATTR {
    sum_elements(job.rows, job.width, sums, [=](auto d, int64_t i, int64_t at, auto& first, auto& second) HWY_ATTR {
      const auto offset = hn::Sub(load(d, x + at), load(d, centre + i));
      first = hn::Add(first, offset);
      second = hn::MulAdd(offset, offset, second);
    });
  });
}

void scale_channels(const ChannelJob& job, const float* terms, Buffer residual) {
  with_types(job, [=, width = job.width, rectifies = job.rectifies]<class X, class Y>(X* x, Y* y) HWY_ATTR {
    const auto* added = static_cast<const Y*>(residual.data);
    for_elements(job.rows, width, [=](auto d, int64_t i, int64_t at) HWY_ATTR {
      auto value = hn::MulAdd(load(d, x + at), load(d, terms + i), load(d, terms + width + i));
      if (added != nullptr) value = hn::Add(value, load(d, added + at));
      store(d, rectifies ? rectified(d, value) : value, y + at);
    });
  });
}

void sum_pulls(const ChannelJob& job, Buffer gradient, const float* mean, float* sums) {
  with_types(job, [=, rectifies = job.rectifies]<class X, class Y>(X* x, Y* y) HWY_ATTR {
    const auto* given = static_cast<const Y*>(gradient.data);
    sum_elements(job.rows, job.width, sums, [=](auto d, int64_t i, int64_t at, auto& first, auto& second) HWY_ATTR {
      const auto pull = passed_gradient(d, given + at, y + at, rectifies);
      first = hn::Add(first, pull);
      second = hn::MulAdd(pull, hn::Sub(load(d, x + at), load(d, mean + i)), second);
    });
  });
}

void channel_gradient(const ChannelJob& job, Buffer gradient, const float* terms, Buffer x_gradient, Buffer passed) {
  with_types(job, [=, width = job.width, rectifies = job.rectifies]<class X, class Y>(X* x, Y* y) HWY_ATTR {
    const auto* given = static_cast<const Y*>(gradient.data);
    auto* kept = static_cast<Y*>(passed.data);
    auto* out = static_cast<X*>(x_gradient.data);
    for_elements(job.rows, width, [=](auto d, int64_t i, int64_t at) HWY_ATTR {
      const auto pull = passed_gradient(d, given + at, y + at, rectifies);
      if (kept != nullptr) store(d, pull, kept + at);
      const auto rest = hn::MulAdd(load(d, x + at), load(d, terms + width + i), load(d, terms + 2 * width + i));
      store(d, hn::MulAdd(pull, load(d, terms + i), rest), out + at);
    });
  });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(sum_moments);
HWY_EXPORT(scale_channels);
HWY_EXPORT(sum_pulls);
HWY_EXPORT(channel_gradient);

void sum_moments(const ChannelJob& job, const float* centre, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_moments)(job, centre, sums);
}

void scale_channels(const ChannelJob& job, const float* terms, Buffer residual) {
  HWY_DYNAMIC_DISPATCH(scale_channels)(job, terms, residual);
}

void sum_pulls(const ChannelJob& job, Buffer gradient, const float* mean, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_pulls)(job, gradient, mean, sums);
}

void channel_gradient(const ChannelJob& job, Buffer gradient, const float* terms, Buffer x_gradient, Buffer passed) {
  HWY_DYNAMIC_DISPATCH(channel_gradient)(job, gradient, terms, x_gradient, passed);
}

}  // namespace unseen::ops::kernels
#endif
