// A block of rows at a time goes past each panel of columns in turn. The panel stays in the second cache, the next one
// is fetched meanwhile, and each tile of sums is finished while it is still in the first.
#include "unseen/ops/kernels/product.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/product.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/activations-inl.h"
#include "unseen/ops/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t panel_width = tile_vectors * lanes;  // The last panel may be half as wide.
constexpr int64_t block_rows = 44 * tile_rows;
constexpr int64_t longest_stretch = 1536;  // Words of a row that are summed before the tile leaves the registers.
constexpr int64_t line_bytes = 64;

int64_t panel_step() { return panel_width / 2; }

int64_t padded_columns(const Panels& panels) { return rounded_up(panels.columns, panel_step()); }

void pack(const float* from, int64_t column_stride, int64_t word_stride, int64_t first, int64_t count,
          const Panels& panels) {
  constexpr int64_t band = 16;
  for (int64_t start = 0; start < count; start += panel_width) {
    const int64_t columns = std::min(panel_width, count - start);
    const int64_t width = rounded_up(columns, panel_step());
    float* to = panels.data + (first + start) * panels.words;
    if (columns < width) std::fill_n(to, width * panels.words, 0.0F);
    for (int64_t top = 0; top < panels.words; top += band) {
      const int64_t end = std::min(top + band, panels.words);
      for (int64_t column = 0; column < columns; ++column) {
        const float* words = from + (start + column) * column_stride;
#pragma GCC unroll 4
        for (int64_t k = top; k < end; ++k) std::memcpy(to + k * width + column, words + k * word_stride, word_bytes);
      }
    }
  }
}

/// Some of the runs of a row.
struct Stretch {
  std::vector<Run> runs;
  int64_t words = 0;
};

std::vector<Stretch> stretches_of(std::span<const Run> runs, int64_t words) {
  const int64_t count = (words + longest_stretch - 1) / longest_stretch;
  const int64_t length = (words + count - 1) / count;
  std::vector<Stretch> stretches(1);
  for (Run run : runs) {
    while (run.first < run.end) {
      if (stretches.back().words == length) stretches.emplace_back();
      const int64_t taken = std::min((run.end - run.first) / word_bytes, length - stretches.back().words);
      stretches.back().runs.push_back({run.first, run.first + taken * word_bytes});
      stretches.back().words += taken;
      run.first += taken * word_bytes;
    }
  }
  return stretches;
}

/// Where each row of a block starts. The last is repeated to fill its tile.
struct Block {
  Block(const Patchwork& left, int64_t first, int64_t count) : first(first), count(count) {
    int64_t image = first / left.width / left.height;
    int64_t line = first / left.width % left.height;
    int64_t position = first % left.width;
    for (int64_t row = 0; row < count; ++row) {
      starts[row] = left.data + image * left.image_stride + line * left.line_stride + position * left.position_stride;
      if (left.quantisers != nullptr) quantisers[row] = left.quantisers[image];
      if (++position < left.width) continue;
      position = 0;
      if (++line < left.height) continue;
      line = 0;
      ++image;
    }
    std::fill(&starts[count], &starts[rounded_up(count, tile_rows)], starts[count - 1]);
  }

  int64_t first;
  int64_t count;
  std::array<const uint8_t*, block_rows + 1> starts;
  std::array<Quantiser, block_rows> quantisers;
};

/// Walks over the weights that come next, a little with each step of the work on the present ones.
struct Lookahead {
  const char* next;
  int64_t pace;
};

/// Starts from `before`, whose rows are that far apart, or from zero if it is null.
template <Operand Type, int64_t Vectors>
HWY_INLINE void sum_tile(const uint8_t* const* starts, const Stretch& stretch, const float* weights,
                         const float* before, int64_t before_stride, Lookahead& ahead, float* sums) {
  Tile<Type, tile_rows, Vectors> tile;
  if (before != nullptr) {
    tile.each([=](Vec& sum, int64_t row, int64_t at)
                  HWY_ATTR { sum = load(Wide(), before + row * before_stride + at); });
  }
  auto [next, pace] = ahead;
  for (const auto [first, end] : stretch.runs) {
    for (int64_t at = first; at < end; at += word_bytes, weights += Vectors * lanes, next += pace) {
      __builtin_prefetch(next, 0, 2);
      tile.add(
          [=](int64_t row) HWY_ATTR {
            float word = 0;
            std::memcpy(&word, starts[row] + at, word_bytes);
            return word;
          },
          weights);
    }
  }
  ahead.next = next;
  tile.each([=](Vec& sum, int64_t row, int64_t at) HWY_ATTR { store(Wide(), sum, sums + row * Vectors * lanes + at); });
}

/// One row of one tile. `terms` are those of its columns, and `stride` apart.
template <Operand Type, int64_t Vectors, class T>
HWY_INLINE void finish_row(const float* sums, const float* terms, int64_t stride, const Quantiser& quantiser,
                           const T* residual, Activation activation, T* out) {
  const Wide d;
  Tile<Type, 1, Vectors> row;
  const auto change = [&](auto compute)
                          HWY_ATTR { row.each([=](Vec& x, int64_t, int64_t at) HWY_ATTR { x = compute(x, at); }); };
  row.each([=](Vec& x, int64_t, int64_t at) HWY_ATTR { x = load(d, sums + at); });
  if constexpr (Type == Operand::int8) {
    change([=](Vec x, int64_t at) HWY_ATTR {
      x = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<Wide>(), x));
      x = hn::NegMulAdd(hn::Set(d, quantiser.zero), load(d, terms + 2 * stride + at), x);
      return hn::MulAdd(hn::Mul(x, hn::Set(d, quantiser.step)), load(d, terms + stride + at), load(d, terms + at));
    });
  }
  if (residual != nullptr) change([=](Vec x, int64_t at) HWY_ATTR { return hn::Add(x, load(d, residual + at)); });
  if (activation == Activation::relu) {
    change([=](Vec x, int64_t) HWY_ATTR { return rectified(d, x); });
  } else if (activation == Activation::gelu && sizeof(T) < sizeof(float)) {
    change([=](Vec x, int64_t) HWY_ATTR { return rough_gelu(d, x); });
  } else if (activation == Activation::gelu) {
    change([=](Vec x, int64_t) HWY_ATTR { return hn::Mul(x, normal_below(d, x, normal_density(d, x))); });
  } else if (activation != Activation::none) {
    constexpr float tanh_gain = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    const float linear = activation == Activation::silu ? 1 : activation == Activation::quick_gelu ? 1.702F : tanh_gain;
    const float cubic = activation == Activation::gelu_tanh ? 0.044715F * tanh_gain : 0;
    change([=](Vec x, int64_t) HWY_ATTR { return self_gated(d, x, linear, cubic); });
  }
  row.each([=](Vec& x, int64_t, int64_t at) HWY_ATTR { store(d, x, out + at); });
}

/// `sums` has room for the panel's width in every row of the block, if there is more than one stretch.
template <Operand Type, int64_t Vectors, class T>
HWY_NOINLINE void multiply_panel(const Block& block, std::span<const Stretch> stretches, const Panels& right,
                                 int64_t column, const Finish& finish, float* sums) {
  constexpr int64_t width = Vectors * lanes;
  const int64_t stride = right.columns;
  const int64_t padded = padded_columns(right);
  const int64_t columns = std::min(width, stride - column);
  const int64_t tiles = (block.count + tile_rows - 1) / tile_rows;
  const float* terms = right.terms + column;
  const float* weights = right.data + column * right.words;
  const Activation activation = finish.activation;
  T* const out = static_cast<T*>(finish.out.data) + block.first * stride + column;
  const T* const residual =
      finish.residual != nullptr ? static_cast<const T*>(finish.residual) + block.first * stride + column : nullptr;
  for (const Stretch& stretch : stretches) {
    const bool is_first = &stretch == &stretches.front();
    const bool is_last = &stretch == &stretches.back();
    const float* next = is_last && column + width == padded ? right.data : weights + stretch.words * width;
    Lookahead ahead = {reinterpret_cast<const char*>(next),
                       std::min((width * word_bytes + tiles - 1) / tiles, line_bytes)};
    for (int64_t top = 0; top < block.count; top += tile_rows) {
      const int64_t rows = is_last ? std::min(tile_rows, block.count - top) : 0;
      for (int64_t at = top * stride; at < (top + rows) * stride; at += stride) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < width; i += line_bytes / int64_t{sizeof(T)}) {
          __builtin_prefetch(out + at + i, 1);
          if (residual != nullptr) __builtin_prefetch(residual + at + i);
        }
      }
      float* tile = stretches.size() > 1 ? sums + top * width : sums;
      const float* before = !is_first ? tile : Type == Operand::int8 ? nullptr : terms;
      sum_tile<Type, Vectors>(&block.starts[top], stretch, weights, before, is_first ? 0 : width, ahead, tile);
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t at = (top + row) * stride;
        const T* added = residual != nullptr ? residual + at : nullptr;
        T spare[width];
        if (columns < width && added != nullptr) {
          std::fill(std::copy_n(added, columns, spare), spare + width, 0);
          added = spare;
        }
        finish_row<Type, Vectors>(tile + row * width, terms, padded, block.quantisers[top + row], added, activation,
                                  columns < width ? spare : out + at);
        if (columns < width) std::copy_n(spare, columns, out + at);
      }
    }
    weights += stretch.words * width;
  }
}

void multiply(const Patchwork& left, int64_t first_row, int64_t rows, const Panels& right, const Finish& finish) {
  const std::vector<Stretch> stretches = stretches_of(left.runs, right.words);
  const int64_t blocks = (rows + block_rows - 1) / block_rows;
  const int64_t each = rounded_up((rows + blocks - 1) / blocks, tile_rows);
  HWY_ALIGN std::array<float, block_rows * panel_width> sums;
  with_operand(right.operand, [&](auto type) HWY_ATTR {
    finish.out.visit([&]<class T>(T*) HWY_ATTR {
      for (int64_t done = 0; done < rows; done += each) {
        const Block block(left, first_row + done, std::min(each, rows - done));
        for (int64_t column = 0; column < right.columns; column += panel_width) {
          const auto run = right.columns - column > panel_step() ? multiply_panel<type(), tile_vectors, T>
                                                                 : multiply_panel<type(), tile_vectors / 2, T>;
          run(block, stretches, right, column, finish, sums.data());
        }
      }
    });
  });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(can_multiply);
HWY_EXPORT(panel_step);
HWY_EXPORT(pack);
HWY_EXPORT(multiply);

bool can_multiply(Operand operand) { return HWY_DYNAMIC_DISPATCH(can_multiply)(operand); }

int64_t panel_step() { return HWY_DYNAMIC_DISPATCH(panel_step)(); }

void pack(const float* from, int64_t column_stride, int64_t word_stride, int64_t first, int64_t count,
          const Panels& panels) {
  HWY_DYNAMIC_DISPATCH(pack)(from, column_stride, word_stride, first, count, panels);
}

void multiply(const Patchwork& left, int64_t first_row, int64_t rows, const Panels& right, const Finish& finish) {
  HWY_DYNAMIC_DISPATCH(multiply)(left, first_row, rows, right, finish);
}

}  // namespace unseen::ops::kernels
#endif
