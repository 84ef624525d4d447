#include "unseen/ops/kernels/winograd.h"

#include <algorithm>
#include <vector>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/tiles-inl.h"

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

/// Applies `along` to both axes of the `Side` x `Side` pixels that are centred on each square.
template <int64_t Side, class Along>
HWY_INLINE void transform_each(const Squares& squares, const float* images, Along along) {
  constexpr int64_t margin = (Side - square_side) / 2;
  const auto [height, width, channels, first, count, transforms, stride] = squares;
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
    for_channels(channels, true, [&, to = transforms + square * channels, stride = stride](auto d, int64_t i) HWY_ATTR {
      hn::Vec<decltype(d)> half[Side][window_side];
      for (int64_t y = 0; y < Side; ++y) {
        along(
            d, [&](int64_t x) HWY_ATTR { return pixels[y][x] != nullptr ? load(d, pixels[y][x] + i) : hn::Zero(d); },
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

void spread_squares(const Squares& squares, const float* gradient) {
  transform_each<square_side>(squares, gradient,
                              [](auto d, auto get, auto put) HWY_ATTR
                              __attribute__((always_inline)) { spread(d, get, put); });
}

int64_t vector_step() { return lanes; }

/// Some vectors of columns, copied into a `panel` that stays in the first cache, against all of `left`.
template <int64_t Vectors>
HWY_NOINLINE void add_columns(const float* left, int64_t rows, const float* right, int64_t columns, int64_t count,
                              float* panel, float* sums) {
  constexpr int64_t width = Vectors * lanes;
  const int64_t stride = rounded_up(columns, lanes);
  for (int64_t k = 0; k < count; ++k) {
    for (int64_t i = 0; i < width; i += lanes)
      store(Wide(), load(Wide(), right + k * columns + i), panel + k * width + i);
  }
  for (int64_t top = 0; top < rows; top += row_step, sums += row_step * stride) {
    Tile<Operand::fp32, row_step, Vectors> tile;
    tile.each([=](Vec&, int64_t row, int64_t at) HWY_ATTR { __builtin_prefetch(sums + row * stride + at, 1); });
    for (int64_t k = 0; k < count; ++k)
      tile.add([from = left + k * rows + top](int64_t row) HWY_ATTR { return from[row]; }, panel + k * width);
    tile.each([=](Vec& sum, int64_t row, int64_t at) HWY_ATTR {
      store(Wide(), hn::Add(sum, load(Wide(), sums + row * stride + at)), sums + row * stride + at);
    });
  }
}

void add_plane_products(const Squares& left, const Squares& right, float* sums) {
  const int64_t stride = rounded_up(right.channels, lanes);
  std::vector<float> panel(left.count * tile_vectors * lanes);
  for (int64_t plane = 0; plane < planes; ++plane, sums += rounded_up(left.channels, row_step) * stride) {
    for (int64_t column = 0; column < stride;) {
      const bool is_wide = column + tile_vectors * lanes <= stride;
      (is_wide ? add_columns<tile_vectors> : add_columns<1>)(left.transforms + plane * left.plane_stride, left.channels,
                                                             right.transforms + plane * right.plane_stride + column,
                                                             right.channels, left.count, panel.data(), sums + column);
      column += is_wide ? tile_vectors * lanes : lanes;
    }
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
    for_channels(channels, residual != images,
                 [=, from = squares.transforms + square * channels](auto d, int64_t i) HWY_ATTR {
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
HWY_EXPORT(vector_step);
HWY_EXPORT(add_plane_products);
HWY_EXPORT(restore_squares);

void transform_windows(const Squares& squares, const float* images) {
  HWY_DYNAMIC_DISPATCH(transform_windows)(squares, images);
}

void spread_squares(const Squares& squares, const float* gradient) {
  HWY_DYNAMIC_DISPATCH(spread_squares)(squares, gradient);
}

int64_t vector_step() { return HWY_DYNAMIC_DISPATCH(vector_step)(); }

void add_plane_products(const Squares& left, const Squares& right, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_plane_products)(left, right, sums);
}

void restore_squares(const Squares& squares, const float* bias, const float* residual, bool rectifies, float* images) {
  HWY_DYNAMIC_DISPATCH(restore_squares)(squares, bias, residual, rectifies, images);
}

}  // namespace unseen::ops::kernels
#endif
