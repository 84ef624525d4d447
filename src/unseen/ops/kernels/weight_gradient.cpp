// The sum runs over positions, along which neither operand is contiguous. A run of positions at a time is therefore
// copied. In bf16 it goes into panels of pairs: one of the patches stays in the first cache while those of the gradient
// stream past it.
#include "unseen/ops/kernels/weight_gradient.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <new>
#include <vector>

#include "unseen/ops/kernels/outer_products.h"
#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/weight_gradient.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t run = 192;            // Positions.
constexpr int64_t pitch = run / 2 + 1;  // Rows from one panel to the next; odd, so that they fall in different sets.
constexpr int64_t band = 512;           // Outputs whose panels are in the second cache at once.
constexpr int64_t tile = 4;             // Outputs, and vectors of columns, whose sums are in registers.

/// Where the channels of each position of a run lie; null for zeros.
using Rows = std::array<const Bf16*, run>;

/// Copies `count` channels of each row into panels of this width, starting at `column`.
template <int64_t Width>
HWY_INLINE void pack(const Rows& rows, int64_t pairs, int64_t column, int64_t count, float* panels) {
  constexpr int64_t ahead = 12;
  for (int64_t row = 0; row < 2 * pairs; row += 2) {
    for (int64_t i = 0; i < count; i += channel_step) {
      const auto part = [&](int64_t at) HWY_ATTR { return at < run && rows[at] != nullptr ? rows[at] + i : nullptr; };
      __builtin_prefetch(part(row + ahead + i / channel_step % 2));
      const int64_t to = column + i;
      pair_rows(part(row), part(row + 1), channel_step, panels + (to / Width * pitch + row / 2) * Width + to % Width);
    }
  }
}

/// Calls `use(row, pixel)` for each position of a run, with the pixel under one tap of the filter, or null for padding.
template <class T, class Use>
HWY_INLINE void for_pixels(const Patches& x, int64_t tap, int64_t first, int64_t count, Use use) {
  const auto* data = static_cast<const T*>(x.map.data);
  int64_t image = first / x.out_width / x.out_height;
  int64_t top = first / x.out_width % x.out_height;
  int64_t left = first % x.out_width;
  const int64_t down = tap / x.side * x.dilation - x.padding;
  const int64_t right = tap % x.side * x.dilation - x.padding;
  for (int64_t row = 0; row < count; ++row) {
    const int64_t v = top * x.stride + down;
    const int64_t h = left * x.stride + right;
    const bool is_inside = v >= 0 && v < x.height && h >= 0 && h < x.width;
    use(row, is_inside ? data + ((image * x.height + v) * x.width + h) * x.channels : nullptr);
    if (++left < x.out_width) continue;
    left = 0;
    if (++top < x.out_height) continue;
    top = 0;
    ++image;
  }
}

HWY_INLINE void pack_patches(const Patches& x, int64_t first, int64_t count, float* panels) {
  for (int64_t tap = 0; tap < x.side * x.side; ++tap) {
    Rows rows{};
    for_pixels<Bf16>(x, tap, first, count, [&](int64_t row, const Bf16* pixel) { rows[row] = pixel; });
    pack<column_step>(rows, (count + 1) / 2, tap * x.channels, x.channels, panels);
  }
}

template <bool Adds>
HWY_NOINLINE void multiply_tile(const float* left, const float* right, int64_t pairs, float* to, int64_t stride) {
  Tile<Operand::bf16, tile, tile> sums;
  sums.each([=](Vec&, int64_t row, int64_t at) HWY_ATTR { __builtin_prefetch(to + row * stride + at, 1); });
  for (int64_t k = 0; k < pairs; ++k)
    sums.add([=](int64_t row) HWY_ATTR { return left[k * channel_step + row]; }, right + k * column_step);
  sums.each([=](Vec& sum, int64_t row, int64_t at) HWY_ATTR {
    float* place = to + row * stride + at;
    store(Wide(), Adds ? hn::Add(sum, load(Wide(), place)) : sum, place);
  });
}

bool has_weight_gradient() { return tile * lanes == column_step && can_multiply(Operand::bf16); }

void sum_pairs(const WeightGradient& job, float* sums) {
  const auto* gradient = static_cast<const Bf16*>(job.gradient.data);
  const int64_t columns = job.input.padded_size();
  const auto patches = hwy::AllocateAligned<float>(columns * pitch);
  const auto pulls = hwy::AllocateAligned<float>(band * pitch);
  if (!patches || !pulls) throw std::bad_alloc();
  std::fill_n(patches.get() + (columns - column_step) * pitch, column_step * pitch, 0.0F);
  for (int64_t done = 0; done < job.positions; done += run) {
    const int64_t first = job.first_position + done;
    const int64_t count = std::min(run, job.positions - done);
    const int64_t pairs = (count + 1) / 2;
    const auto multiply = done > 0 ? multiply_tile<true> : multiply_tile<false>;
    pack_patches(job.input, first, count, patches.get());
    for (int64_t start = 0; start < job.outputs; start += band) {
      const int64_t outputs = std::min(band, job.outputs - start);
      Rows rows{};
      for (int64_t row = 0; row < count; ++row) rows[row] = gradient + (first + row) * job.all_outputs + start;
      pack<channel_step>(rows, pairs, 0, outputs, pulls.get());
      for (int64_t column = 0; column < columns; column += column_step) {
        for (int64_t output = 0; output < outputs; output += tile) {
          multiply(pulls.get() + output / channel_step * channel_step * pitch + output % channel_step,
                   patches.get() + column * pitch, pairs, sums + (start + output) * columns + column, columns);
        }
      }
    }
  }
}

void sum_floats(const WeightGradient& job, float* sums) {
  const Patches& x = job.input;
  const int64_t taps = x.side * x.side;
  // Taps that fill whole tiles are taken one at a time, so that their copies stay in the second cache.
  const int64_t together = x.channels % (tile_vectors * lanes) == 0 ? 1 : taps;
  const int64_t width = together * x.channels;
  std::vector<float> patches(most_outer_products * width + spare_floats);
  std::vector<float> pulls(most_outer_products * job.outputs + spare_floats);
  const auto copy = [](const float* from, int64_t count, float* to) HWY_ATTR {
    for_lanes(count,
              [=](auto d, int64_t i) HWY_ATTR { store(d, from != nullptr ? load(d, from + i) : hn::Zero(d), to + i); });
  };
  std::fill_n(sums, job.outputs * x.padded_size(), 0.0F);
  for (int64_t done = 0; done < job.positions; done += most_outer_products) {
    const int64_t first = job.first_position + done;
    const int64_t count = std::min(most_outer_products, job.positions - done);
    for (int64_t row = 0; row < count; ++row)
      copy(static_cast<const float*>(job.gradient.data) + (first + row) * job.all_outputs, job.outputs,
           &pulls[row * job.outputs]);
    for (int64_t start = 0; start < taps; start += together) {
      for (int64_t tap = 0; tap < together; ++tap) {
        for_pixels<float>(x, start + tap, first, count, [&](int64_t row, const float* pixel) HWY_ATTR {
          copy(pixel, x.channels, &patches[row * width + tap * x.channels]);
        });
      }
      add_outer_products({pulls.data(), job.outputs}, {patches.data(), width}, count, sums + start * x.channels,
                         x.padded_size());
    }
  }
}

void weight_gradient(const WeightGradient& job, float* sums) {
  job.gradient.is_bf16 ? sum_pairs(job, sums) : sum_floats(job, sums);
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(has_weight_gradient);
HWY_EXPORT(weight_gradient);

bool has_weight_gradient() { return HWY_DYNAMIC_DISPATCH(has_weight_gradient)(); }

void weight_gradient(const WeightGradient& job, float* sums) { HWY_DYNAMIC_DISPATCH(weight_gradient)(job, sums); }

}  // namespace unseen::ops::kernels
#endif
