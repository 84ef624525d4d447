#include "unseen/ops/kernels/windows.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <new>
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

// The outputs whose sums are in registers at once.
constexpr int64_t patch_height = 2;
constexpr int64_t patch_width = 7;

/// One vector of channels, which is first copied into `plane` with its padding, so that windows lie together in memory.
template <int64_t Stride, class D, class X, class Y>
HWY_INLINE void slide_filters(D d, const Depthwise& job, int64_t channel, const X* x, float* plane, int64_t pitch,
                              Y* y) {
  const auto [height, width, channels, side] = job.window;
  for (int64_t row = 0; row < height; ++row) {
    float* line = plane + (row + job.padding) * pitch + job.padding * lanes;
    for (int64_t column = 0; column < width; ++column)
      store(d, load(d, x + (row * width + column) * channels + channel), line + column * lanes);
  }
  for (int64_t top = 0; top < job.out_height; top += patch_height) {
    for (int64_t left = 0; left < job.out_width; left += patch_width) {
      hn::Vec<D> sums[patch_height * patch_width];
#pragma GCC unroll 14
      for (auto& sum : sums) sum = load(d, job.bias + channel);
      const float* filter = job.filters + channel;
      for (int64_t down = 0; down < side; ++down) {
        const float* corner = plane + (top * Stride + down) * pitch + left * Stride * lanes;
        for (int64_t across = 0; across < side; ++across, corner += lanes, filter += channels) {
          const auto weight = load(d, filter);
#pragma GCC unroll 14
          for (int64_t i = 0; i < patch_height * patch_width; ++i)
            sums[i] = hn::MulAdd(load(d, corner + (i / patch_width * pitch + i % patch_width * lanes) * Stride), weight,
                                 sums[i]);
        }
      }
#pragma GCC unroll 14
      for (int64_t i = 0; i < patch_height * patch_width; ++i) {
        const int64_t row = top + i / patch_width;
        const int64_t column = left + i % patch_width;
        if (row < job.out_height && column < job.out_width)
          store(d, sums[i], y + (row * job.out_width + column) * channels + channel);
      }
    }
  }
}

void depthwise(const Depthwise& job, int64_t images, Buffer x, Buffer y) {
  const Window& window = job.window;
  const int64_t pitch = (rounded_up(job.out_width, patch_width) * job.stride + window.side) * lanes;
  const int64_t size = (rounded_up(job.out_height, patch_height) * job.stride + window.side) * pitch;
  const auto plane = hwy::AllocateAligned<float>(size);
  if (!plane) throw std::bad_alloc();
  std::fill_n(plane.get(), size, 0.0F);
  x.visit([&](const auto* from) HWY_ATTR {
    y.visit([&](auto* to) HWY_ATTR {
      for (int64_t image = 0; image < images; ++image) {
        const auto* in = from + image * window.height * window.width * window.channels;
        auto* out = to + image * job.out_height * job.out_width * window.channels;
        for_lanes(window.channels, [&](auto d, int64_t channel) HWY_ATTR {
          job.stride == 1 ? slide_filters<1>(d, job, channel, in, plane.get(), pitch, out)
                          : slide_filters<2>(d, job, channel, in, plane.get(), pitch, out);
        });
      }
    });
  });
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
HWY_EXPORT(depthwise);
HWY_EXPORT(depthwise_filter_gradient);

void pool_difference(const Window& window, const float* x, bool transposed, float* y) {
  HWY_DYNAMIC_DISPATCH(pool_difference)(window, x, transposed, y);
}

void depthwise(const Depthwise& job, int64_t images, Buffer x, Buffer y) {
  HWY_DYNAMIC_DISPATCH(depthwise)(job, images, x, y);
}

void depthwise_filter_gradient(const Window& window, Buffer x, Buffer gradient, float* sums) {
  HWY_DYNAMIC_DISPATCH(depthwise_filter_gradient)(window, x, gradient, sums);
}

}  // namespace unseen::ops::kernels
#endif
