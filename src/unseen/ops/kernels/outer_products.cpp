#include "unseen/ops/kernels/outer_products.h"

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/outer_products.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

static_assert(lanes <= spare_floats && tile_rows <= spare_floats);

/// Some vectors of columns, copied into a panel that stays in the first cache, against all of `left`.
template <int64_t Vectors>
HWY_NOINLINE void add_columns(Matrix left, Matrix right, int64_t count, float* sums, int64_t stride) {
  constexpr int64_t width = Vectors * lanes;
  HWY_ALIGN float panel[most_outer_products * width];
  for (int64_t k = 0; k < count; ++k) {
    for (int64_t i = 0; i < width; i += lanes)
      store(Wide(), load(Wide(), right.data + k * right.columns + i), panel + k * width + i);
  }
  for (int64_t top = 0; top < left.columns; top += tile_rows) {
    Tile<Operand::fp32, tile_rows, Vectors> tile;
    const auto for_sums = [&](auto use) HWY_ATTR {
      tile.each([=](Vec& sum, int64_t row, int64_t at) HWY_ATTR {
        if (top + row < left.columns) use(sum, sums + (top + row) * stride + at);
      });
    };
    for_sums([](Vec&, float* place) HWY_ATTR { __builtin_prefetch(place, 1); });
    for (int64_t k = 0; k < count; ++k) {
      tile.add([from = left.data + k * left.columns + top](int64_t row) HWY_ATTR { return from[row]; },
               panel + k * width);
    }
    for_sums([](Vec& sum, float* place) HWY_ATTR { store(Wide(), hn::Add(sum, load(Wide(), place)), place); });
  }
}

void add_outer_products(Matrix left, Matrix right, int64_t count, float* sums, int64_t stride) {
  for (int64_t column = 0; column < right.columns;) {
    const bool is_wide = column + (tile_vectors - 1) * lanes < right.columns;
    (is_wide ? add_columns<tile_vectors> : add_columns<1>)(left, {right.data + column, right.columns}, count,
                                                           sums + column, stride);
    column += is_wide ? tile_vectors * lanes : lanes;
  }
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(add_outer_products);

void add_outer_products(Matrix left, Matrix right, int64_t count, float* sums, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(add_outer_products)(left, right, count, sums, stride);
}

}  // namespace unseen::ops::kernels
#endif
