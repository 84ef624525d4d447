#include "unseen/ops/kernels/rows.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

void add(const float* a, Buffer b, float factor, int64_t count, float* sum) {
  b.visit([=](const auto* from) HWY_ATTR {
    for_lanes(count, [=](auto d, int64_t i) HWY_ATTR {
      store(d, hn::MulAdd(load(d, from + i), hn::Set(d, factor), load(d, a + i)), sum + i);
    });
  });
}

void layer_norm(Buffer x, int64_t rows, int64_t width, const float* weight, const float* bias, float epsilon,
                Buffer y) {
  constexpr int64_t group = 8;  // Rows whose moments, which wait on long chains of additions, are worked out together.
  x.visit([=](const auto* in) HWY_ATTR {
    y.visit([=](auto* out) HWY_ATTR {
      std::array<Moments, group> all;
      for (int64_t first = 0; first < rows; first += group) {
        const int64_t count = std::min(group, rows - first);
        for (int64_t r = 0; r < count; ++r) all[r].find_mean(in + (first + r) * width, width);
        for (int64_t r = 0; r < count; ++r) all[r].find_scale(in + (first + r) * width, width, epsilon);
        for (int64_t r = 0; r < count; ++r) {
          for_lanes(width, [=, moments = all[r], at = (first + r) * width](auto d, int64_t i) HWY_ATTR {
            const auto normed = moments.normalised(d, load(d, in + at + i));
            store(d, hn::MulAdd(normed, load(d, weight + i), load(d, bias + i)), out + at + i);
          });
        }
      }
    });
  });
}

void mean_rows(Buffer x, int64_t rows, int64_t width, float* mean) {
  std::fill_n(mean, width, 0.0F);
  x.visit([=](const auto* from) HWY_ATTR {
    constexpr int64_t run = 16;  // Short runs are summed first, which keeps rounding small.
    for (int64_t first = 0; first < rows; first += run) {
      for_lanes(width, [=](auto d, int64_t i) HWY_ATTR {
        auto sum = hn::Zero(d);
        for (int64_t row = first; row < std::min(first + run, rows); ++row) {
          sum = hn::Add(sum, load(d, from + row * width + i));
        }
        store(d, hn::MulAdd(sum, hn::Set(d, 1.0F / static_cast<float>(rows)), load(d, mean + i)), mean + i);
      });
    }
  });
}

template <class T>
void max_pool_typed(const T* x, int64_t height, int64_t width, int64_t channels, int64_t side, int64_t padding, T* y) {
  for (int64_t row = -padding; row + side <= height + padding; row += 2) {
    for (int64_t column = -padding; column + side <= width + padding; column += 2, y += channels) {
      for_lanes(channels, [=](auto d, int64_t i) HWY_ATTR {
        auto largest = hn::Set(d, -HUGE_VALF);
        auto sum = hn::Zero(d);  // Max drops a NaN; the sum keeps it.
        for (int64_t r = std::max<int64_t>(row, 0); r < std::min(row + side, height); ++r) {
          for (int64_t c = std::max<int64_t>(column, 0); c < std::min(column + side, width); ++c) {
            const auto value = load(d, x + (r * width + c) * channels + i);
            largest = hn::Max(largest, value);
            sum = hn::Add(sum, value);
          }
        }
        store(d, hn::IfThenElse(hn::IsNaN(sum), sum, largest), y + i);
      });
    }
  }
}

void max_pool(Buffer x, int64_t height, int64_t width, int64_t channels, int64_t side, int64_t padding, Buffer y) {
  y.visit([=]<class T>(T* out)
              HWY_ATTR { max_pool_typed(static_cast<T*>(x.data), height, width, channels, side, padding, out); });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(add);
HWY_EXPORT(layer_norm);
HWY_EXPORT(mean_rows);
HWY_EXPORT(max_pool);

void add(const float* a, Buffer b, float factor, int64_t count, float* sum) {
  HWY_DYNAMIC_DISPATCH(add)(a, b, factor, count, sum);
}

void layer_norm(Buffer x, int64_t rows, int64_t width, const float* weight, const float* bias, float epsilon,
                Buffer y) {
  HWY_DYNAMIC_DISPATCH(layer_norm)(x, rows, width, weight, bias, epsilon, y);
}

void mean_rows(Buffer x, int64_t rows, int64_t width, float* mean) {
  HWY_DYNAMIC_DISPATCH(mean_rows)(x, rows, width, mean);
}

void max_pool(Buffer x, int64_t height, int64_t width, int64_t channels, int64_t side, int64_t padding, Buffer y) {
  HWY_DYNAMIC_DISPATCH(max_pool)(x, height, width, channels, side, padding, y);
}

}  // namespace unseen::ops::kernels
#endif
