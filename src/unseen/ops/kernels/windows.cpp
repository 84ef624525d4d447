#include "unseen/ops/kernels/windows.h"

#include <algorithm>
#include <vector>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/windows.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

/// The positions along one axis that a window covers.
struct Span {
  Span(int64_t centre, int64_t side, int64_t length)
      : first(std::max<int64_t>(centre - side / 2, 0)), end(std::min(centre + side / 2 + 1, length)) {}

  float share() const { return 1.0F / static_cast<float>(end - first); }

  int64_t first;
  int64_t end;
};

void pool_difference(const Window& window, const float* x, bool transposed, float* y) {
  const int64_t channels = window.channels;
  const int64_t stride = window.width * channels;
  std::vector<float> columns(stride);  // The means down the window, for one row.
  const auto weigh = [&](const float* from, int64_t step, int64_t position, int64_t length, int64_t values, float* to)
                         HWY_ATTR {
                           const Span span(position, window.side, length);
                           for (int64_t other = span.first; other < span.end; ++other) {
                             const float share = transposed ? Span(other, window.side, length).share() : span.share();
                             for_lanes(values, [=, line = from + other * step](auto d, int64_t i) HWY_ATTR {
                               store(d, hn::MulAdd(load(d, line + i), hn::Set(d, share), load(d, to + i)), to + i);
                             });
                           }
                         };
  for (int64_t row = 0; row < window.height; ++row, y += stride) {
    std::ranges::fill(columns, 0.0F);
    weigh(x, stride, row, window.height, stride, columns.data());
    for_lanes(stride, [=](auto d, int64_t i) HWY_ATTR { store(d, hn::Neg(load(d, x + row * stride + i)), y + i); });
    for (int64_t column = 0; column < window.width; ++column)
      weigh(columns.data(), channels, column, window.width, channels, y + column * channels);
  }
}

constexpr int64_t widest = 7;

/// One row of the filters, for one vector of channels, from one row of each image. The last `widest` inputs stay in
/// registers as the window slides.
template <class D, class T>
HWY_INLINE void add_filter_row(D d, const Window& window, const T* x, const T* gradient, float* sums) {
  const int64_t step = window.channels;
  const int64_t width = window.width;
  const auto input = [&](int64_t column)
                         HWY_ATTR { return column >= 0 && column < width ? load(d, x + column * step) : hn::Zero(d); };
  hn::Vec<D> inputs[widest];
  hn::Vec<D> totals[widest];
#pragma GCC unroll 7
  for (int64_t k = 0; k < widest; ++k) {
    inputs[k] = input(k - window.side / 2);
    totals[k] = hn::Zero(d);
  }
  for (int64_t column = 0; column < width; ++column) {
    const auto pull = load(d, gradient + column * step);
#pragma GCC unroll 7
    for (int64_t k = 0; k < widest; ++k) {
      totals[k] = hn::MulAdd(pull, inputs[k], totals[k]);
      inputs[k] = k + 1 < widest ? inputs[k + 1] : input(column + widest - window.side / 2);
    }
  }
#pragma GCC unroll 7
  for (int64_t k = 0; k < widest; ++k) {
    if (k < window.side) store(d, hn::Add(totals[k], load(d, sums + k * step)), sums + k * step);
  }
}

void depthwise_filter_gradient(const Window& window, Buffer x, Buffer gradient, float* sums) {
  const int64_t stride = window.width * window.channels;
  x.visit([&]<class T>(T* image) HWY_ATTR {
    for (int64_t row = 0; row < window.height; ++row) {
      const Span span(row, window.side, window.height);
      const T* pulls = static_cast<T*>(gradient.data) + row * stride;
      for (int64_t other = span.first; other < span.end; ++other) {
        float* to = sums + (other - row + window.side / 2) * window.side * window.channels;
        for_lanes(window.channels, [&](auto d, int64_t i) HWY_ATTR {
          add_filter_row(d, window, image + other * stride + i, pulls + i, to + i);
        });
      }
    }
  });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(pool_difference);
HWY_EXPORT(depthwise_filter_gradient);

void pool_difference(const Window& window, const float* x, bool transposed, float* y) {
  HWY_DYNAMIC_DISPATCH(pool_difference)(window, x, transposed, y);
}

void depthwise_filter_gradient(const Window& window, Buffer x, Buffer gradient, float* sums) {
  HWY_DYNAMIC_DISPATCH(depthwise_filter_gradient)(window, x, gradient, sums);
}

}  // namespace unseen::ops::kernels
#endif
