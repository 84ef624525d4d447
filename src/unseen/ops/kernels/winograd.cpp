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

/// The transpose of that.
template <class D, class Get, class Put>
HWY_INLINE void spread(D d, Get get, Put put) {
  const hn::Vec<D> x[] = {get(0), get(1), get(2), get(3)};
  const auto pair = [&](int64_t place, float point) HWY_ATTR {
    const auto even = hn::MulAdd(hn::Set(d, point * point), x[2], x[0]);
    const auto odd = hn::MulAdd(hn::Set(d, point * point), x[3], x[1]);
    put(place, hn::MulAdd(hn::Set(d, point), odd, even));
    put(place + 1, hn::MulAdd(hn::Set(d, -point), odd, even));
  };
  put(0, x[0]);
  pair(1, a);
  pair(3, b);
  put(5, x[3]);
}

/// As `for_lanes`. If a step `may_repeat`, the last vector overlaps the one before, which is quicker than single lanes.
template <class Step>
HWY_INLINE void for_channels(int64_t count, bool may_repeat, Step step) {
  const int64_t whole = may_repeat && count > lanes ? rounded_up(count, lanes) : count;
  for_lanes(whole, [&](auto d, int64_t i) HWY_ATTR { step(d, std::min<int64_t>(i, count - hn::MaxLanes(d))); });
}

/// Asks memory for the same channel of a later square. The CPU does not foresee a walk along several rows at once.
HWY_INLINE void fetch_ahead(const float* corner, const Squares& squares) {
  const float* later = corner + 2 * square_side * squares.channels;
#pragma GCC unroll 16
  for (int64_t i = 0; i < square_side * square_side; ++i)
    __builtin_prefetch(later + (i / square_side * squares.width + i % square_side) * squares.channels);
}

/// Applies `along` to both axes of the `Side` x `Side` pixels that are centred on each square.
template <int64_t Side, class Along>
HWY_INLINE void transform_each(const Squares& squares, const float* images, Along along) {
  constexpr int64_t margin = (Side - square_side) / 2;
  const auto [height, width, channels, first, count, transforms, row_stride, stride] = squares;
  for (int64_t square = 0; square < count; ++square) {
    const Corner corner(squares, first + square);
    const float* pixels[Side][Side];
    for (int64_t y = -margin; y < square_side + margin; ++y) {
      for (int64_t x = -margin; x < square_side + margin; ++x) {
        const bool is_inside =
            corner.row + y >= 0 && corner.row + y < height && corner.column + x >= 0 && corner.column + x < width;
        pixels[y + margin][x + margin] = is_inside ? images + corner.offset + (y * width + x) * channels : nullptr;
      }
    }
    for_channels(
        channels, true, [&, to = transforms + square * row_stride, stride = stride](auto d, int64_t i) HWY_ATTR {
          fetch_ahead(images + corner.offset + margin * width * channels + i, squares);
          hn::Vec<decltype(d)> half[Side][window_side];
          for (int64_t y = 0; y < Side; ++y) {
            along(
                d,
                [&](int64_t x) HWY_ATTR { return pixels[y][x] != nullptr ? load(d, pixels[y][x] + i) : hn::Zero(d); },
                [&](int64_t x, auto value) HWY_ATTR { half[y][x] = value; });
          }
          for (int64_t x = 0; x < window_side; ++x) {
            along(
                d, [&](int64_t y) HWY_ATTR { return half[y][x]; },
                [&](int64_t y, auto value) HWY_ATTR { store(d, value, to + (y * window_side + x) * stride + i); });
          }
        });
  }
}

void transform_windows(const Squares& squares, const float* images) {
  transform_each<window_side>(squares, images, [](auto d, auto get, auto put) HWY_ATTR __attribute__((always_inline)) {
    transform(d, get, put);
  });
}

void spread_squares(const Squares& squares, const float* images) {
  transform_each<square_side>(
      squares, images, [](auto d, auto get, auto put) HWY_ATTR __attribute__((always_inline)) { spread(d, get, put); });
}

void restore_squares(const Squares& squares, const float* bias, const float* residual, bool rectifies, float* images) {
  const int64_t channels = squares.channels;
  const int64_t line = squares.width * channels;
  const int64_t stride = squares.plane_stride;
  for (int64_t square = 0; square < squares.count; ++square) {
    const Corner corner(squares, squares.first + square);
    const int64_t rows = std::min(square_side, squares.height - corner.row);
    const int64_t columns = std::min(square_side, squares.width - corner.column);
    for_channels(channels, residual != images,
                 [=, from = squares.transforms + square * squares.row_stride](auto d, int64_t i) HWY_ATTR {
                   fetch_ahead(images + corner.offset + i, squares);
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
HWY_EXPORT(spread_squares);
HWY_EXPORT(restore_squares);

void transform_windows(const Squares& squares, const float* images) {
  HWY_DYNAMIC_DISPATCH(transform_windows)(squares, images);
}

void spread_squares(const Squares& squares, const float* images) {
  HWY_DYNAMIC_DISPATCH(spread_squares)(squares, images);
}

void restore_squares(const Squares& squares, const float* bias, const float* residual, bool rectifies, float* images) {
  HWY_DYNAMIC_DISPATCH(restore_squares)(squares, bias, residual, rectifies, images);
}

}  // namespace unseen::ops::kernels
#endif
