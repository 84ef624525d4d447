#include "unseen/ops/kernels/winograd.h"

#include <algorithm>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

constexpr float a = near_point;
constexpr float b = far_point;

/// Where a square starts.
struct Corner {
  Corner(const Squares& squares, int64_t index) {
    const int64_t across = (squares.width + square_side - 1) / square_side;
    const int64_t down = (squares.height + square_side - 1) / square_side;
    column = index % across * square_side;
    row = index / across % down * square_side;
    offset = ((index / across / down * squares.height + row) * squares.width + column) * squares.channels;
  }

  int64_t column;
  int64_t row;
  int64_t offset;
};

/// Along one axis: from `get(0)` to `get(5)`, six values for `put`.
template <class D, class Get, class Put>
HWY_INLINE void transform(D d, Get get, Put put) {
  const auto add = [=](float factor, auto x, auto y) HWY_ATTR { return hn::MulAdd(hn::Set(d, factor), x, y); };
  const hn::Vec<D> x[] = {get(0), get(1), get(2), get(3), get(4), get(5)};
  const auto pair = [&](int64_t place, float point, float other) HWY_ATTR {
    const auto even = add(-other * other, x[2], x[4]);
    const auto odd = add(-other * other, x[1], x[3]);
    put(place, add(point, odd, even));
    put(place + 1, add(-point, odd, even));
  };
  put(0, add(a * a * b * b, x[0], add(-a * a - b * b, x[2], x[4])));
  pair(1, a, b);
  pair(3, b, a);
  put(5, add(a * a * b * b, x[1], add(-a * a - b * b, x[3], x[5])));
}

/// From six values to four.
template <class D, class Get, class Put>
HWY_INLINE void restore(D d, Get get, Put put) {
  const auto mix = [=](float p, auto x, float q, auto y)
                       HWY_ATTR { return hn::MulAdd(hn::Set(d, p), x, hn::Mul(hn::Set(d, q), y)); };
  const hn::Vec<D> sums[] = {hn::Add(get(1), get(2)), hn::Add(get(3), get(4))};
  const hn::Vec<D> gaps[] = {hn::Sub(get(1), get(2)), hn::Sub(get(3), get(4))};
  put(0, hn::Add(get(0), hn::Add(sums[0], sums[1])));
  put(1, mix(a, gaps[0], b, gaps[1]));
  put(2, mix(a * a, sums[0], b * b, sums[1]));
  put(3, hn::Add(get(5), mix(a * a * a, gaps[0], b * b * b, gaps[1])));
}

void transform_windows(const Squares& squares, const float* images) {
  const auto [height, width, channels, first, count, transforms, stride] = squares;
  for (int64_t square = 0; square < count; ++square) {
    const Corner corner(squares, first + square);
    const float* pixels[window_side][window_side];
    for (int64_t y = -1; y <= square_side; ++y) {
      for (int64_t x = -1; x <= square_side; ++x) {
        const bool is_inside =
            corner.row + y >= 0 && corner.row + y < height && corner.column + x >= 0 && corner.column + x < width;
        pixels[y + 1][x + 1] = is_inside ? images + corner.offset + (y * width + x) * channels : nullptr;
      }
    }
    for_lanes(channels, [&, to = transforms + square * channels, stride = stride](auto d, int64_t i) HWY_ATTR {
      hn::Vec<decltype(d)> half[window_side][window_side];
      for (int64_t y = 0; y < window_side; ++y) {
        transform(
            d, [&](int64_t x) HWY_ATTR { return pixels[y][x] != nullptr ? load(d, pixels[y][x] + i) : hn::Zero(d); },
            [&](int64_t x, auto value) HWY_ATTR { half[y][x] = value; });
      }
      for (int64_t x = 0; x < window_side; ++x) {
        transform(
            d, [&](int64_t y) HWY_ATTR { return half[y][x]; },
            [&](int64_t y, auto value) HWY_ATTR { store(d, value, to + (y * window_side + x) * stride + i); });
      }
    });
  }
}

void restore_squares(const Squares& squares, const float* bias, const float* residual, bool rectifies, float* images) {
  const int64_t channels = squares.channels;
  const int64_t line = squares.width * channels;
  const int64_t stride = squares.plane_stride;
  for (int64_t square = 0; square < squares.count; ++square) {
    const Corner corner(squares, squares.first + square);
    const int64_t rows = std::min(square_side, squares.height - corner.row);
    const int64_t columns = std::min(square_side, squares.width - corner.column);
    for_lanes(channels, [=, from = squares.transforms + square * channels](auto d, int64_t i) HWY_ATTR {
      hn::Vec<decltype(d)> half[square_side][window_side];
      for (int64_t x = 0; x < window_side; ++x) {
        restore(
            d, [&](int64_t y) HWY_ATTR { return load(d, from + (y * window_side + x) * stride + i); },
            [&](int64_t y, auto value) HWY_ATTR { half[y][x] = value; });
      }
      for (int64_t y = 0; y < rows; ++y) {
        const auto finish = [&](int64_t x, auto value) HWY_ATTR {
          if (x >= columns) return;
          const int64_t at = corner.offset + y * line + x * channels + i;
          value = hn::Add(value, load(d, bias + i));
          if (residual != nullptr) value = hn::Add(value, load(d, residual + at));
          store(d, rectifies ? at_least(d, value, 0) : value, images + at);
        };
        restore(d, [&](int64_t x) HWY_ATTR { return half[y][x]; }, finish);
      }
    });
  }
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(transform_windows);
HWY_EXPORT(restore_squares);

void transform_windows(const Squares& squares, const float* images) {
  HWY_DYNAMIC_DISPATCH(transform_windows)(squares, images);
}

void restore_squares(const Squares& squares, const float* bias, const float* residual, bool rectifies, float* images) {
  HWY_DYNAMIC_DISPATCH(restore_squares)(squares, bias, residual, rectifies, images);
}

}  // namespace unseen::ops::kernels
#endif
