// What the forward and backward kernels of attention share. Included once per instruction set, hence the guard.
#if defined(UNSEEN_OPS_KERNELS_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef UNSEEN_OPS_KERNELS_ATTENTION_INL_H
#undef UNSEEN_OPS_KERNELS_ATTENTION_INL_H
#else
#define UNSEEN_OPS_KERNELS_ATTENTION_INL_H
#endif

#include <hwy/aligned_allocator.h>

#include <algorithm>

#include "unseen/ops/kernels/attention.h"
#include "unseen/ops/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {

inline int64_t padded(int64_t count) { return rounded_up(count, lanes); }

/// A zeroed matrix whose rows are padded to whole vectors.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns) : stride_(padded(columns)), data_(hwy::AllocateAligned<float>(rows * stride_)) {
    std::fill_n(data_.get(), rows * stride_, 0.0F);
  }
  int64_t stride() const { return stride_; }
  float* operator[](int64_t row) const { return data_.get() + row * stride_; }

 private:
  int64_t stride_;
  hwy::AlignedFreeUniquePtr<float[]> data_;
};

// With `Paired`, each element of a matrix is a pair of bf16 numbers that are neighbours along the inner axis.

/// The left side of a product: `tile_rows` rows of a matrix, or as many of its columns.
struct Strip {
  const float* data;
  int64_t row_stride;
  int64_t inner_stride;
};
inline Strip rows_of(const Matrix& a) { return {a[0], a.stride(), 1}; }
inline Strip columns_of(const Matrix& a, int64_t first) { return {a[0] + first, 1, a.stride()}; }

template <bool Paired, int64_t Vectors>
HWY_INLINE void multiply_tile(Strip a, const Matrix& b, int64_t inner, int64_t column, const Matrix& c) {
  Tile<Paired ? Operand::bf16 : Operand::fp32, tile_rows, Vectors> tile;
  for (int64_t k = 0; k < inner; ++k)
    tile.add([=](int64_t row) HWY_ATTR { return a.data[row * a.row_stride + k * a.inner_stride]; }, b[k] + column);
  tile.each([to = c[0] + column, stride = c.stride()](Vec& sum, int64_t row, int64_t at)
                HWY_ATTR { store(Wide(), sum, to + row * stride + at); });
}

/// c = a b, where `a` is [tile_rows, inner].
template <bool Paired>
HWY_NOINLINE void multiply(Strip a, const Matrix& b, int64_t inner, const Matrix& c) {
  int64_t column = 0;
  for (; column + tile_vectors * lanes <= b.stride(); column += tile_vectors * lanes) {
    multiply_tile<Paired, tile_vectors>(a, b, inner, column, c);
  }
  for (; column + 2 * lanes <= b.stride(); column += 2 * lanes) multiply_tile<Paired, 2>(a, b, inner, column, c);
  if (column < b.stride()) multiply_tile<Paired, 1>(a, b, inner, column, c);
}

/// Writes the unnormalised softmax weights of `scale` times the scores, and returns their sum.
template <class Weight>
HWY_INLINE float exponentiate(float* scores, int64_t count, float scale, Weight* out) {
  const Wide d;
  const int64_t end = padded(count);
  float* const last = scores + end - lanes;
  Vec largest = hn::IfThenElse(hn::FirstN(d, count + lanes - end), load(d, last), hn::Set(d, -HUGE_VALF));
  store(d, largest, last);
  for (int64_t i = 0; i < end - lanes; i += lanes) largest = hn::Max(largest, load(d, scores + i));
  largest = hn::MaxOfLanes(d, largest);
  const Vec to_base_2 = hn::Set(d, scale * std::numbers::log2e_v<float>);
  Vec sum = hn::Zero(d);
  for (int64_t i = 0; i < end; i += lanes) {
    constexpr bool is_rounded = std::is_same_v<Weight, Bf16>;
    const Vec weights = exp2_negative<is_rounded>(d, hn::Mul(hn::Sub(load(d, scores + i), largest), to_base_2));
    store(d, weights, out + i);
    sum = hn::Add(sum, weights);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

template <class From, class To>
HWY_INLINE void copy_scaled(const From* from, int64_t count, float factor, To* to) {
  for_lanes(count,
            [=](auto d, int64_t i) HWY_ATTR { store(d, hn::Mul(load(d, from + i), hn::Set(d, factor)), to + i); });
}

HWY_INLINE void add_scaled(const float* from, int64_t count, float factor, float* to) {
  for_lanes(count, [=](auto d, int64_t i) HWY_ATTR {
    store(d, hn::MulAdd(load(d, from + i), hn::Set(d, factor), load(d, to + i)), to + i);
  });
}

/// Tokens lie too far apart for the hardware to fetch the next ones by itself.
template <class T>
HWY_INLINE void prefetch(const T* row, int64_t depth) {
  __builtin_prefetch(row);
  __builtin_prefetch(row + depth - 1);
}

/// One token's numbers as a row of a matrix.
template <bool Paired, class T>
HWY_INLINE void copy_row(const T* from, int64_t depth, float* to) {
  if constexpr (Paired) {
    for_lanes(depth / 2,
              [=](auto d, int64_t i) HWY_ATTR { store(d, load(d, reinterpret_cast<const float*>(from) + i), to + i); });
  } else {
    copy_scaled(from, depth, 1, to);
  }
}

/// One head's share of the tokens of one image.
template <class T>
struct Head {
  Head(const Attention& job, const Tokens& tokens, int64_t part)
      : data(static_cast<T*>(tokens.data) + part / job.heads * tokens.batch_stride + part % job.heads * job.depth),
        stride(tokens.token_stride),
        count(tokens.count),
        depth(job.depth) {}

  T* operator[](int64_t token) const { return data + token * stride; }

  /// As the right side of a product over the depth. `spare` is room for one token.
  template <bool Paired>
  HWY_INLINE void copy_transposed(const Matrix& to, float* spare) const {
    for (int64_t token = 0; token < count; ++token) {
      copy_row<Paired>((*this)[token], depth, spare);
      for (int64_t i = 0; i < (Paired ? depth / 2 : depth); ++i) to[i][token] = spare[i];
      if (token + 8 < count) prefetch((*this)[token + 8], depth);
    }
  }

  /// As the right side of a product over the tokens.
  template <bool Paired>
  HWY_INLINE void copy(const Matrix& to) const {
    for (int64_t token = 0; token < count; token += Paired ? 2 : 1) {
      if constexpr (Paired) {
        pair_rows((*this)[token], token + 1 < count ? (*this)[token + 1] : nullptr, depth, to[token / 2]);
      } else {
        copy_scaled((*this)[token], depth, 1, to[token]);
      }
    }
  }

  /// One tile of tokens, as the left side of a product over the depth. The next tile is fetched meanwhile.
  template <bool Paired>
  HWY_INLINE void copy_tile(int64_t first, const Matrix& to) const {
    const int64_t end = std::min(first + tile_rows, count);
    for (int64_t token = first; token < end; ++token) copy_row<Paired>((*this)[token], depth, to[token - first]);
    for (int64_t next = end; next < std::min(end + tile_rows, count); ++next) prefetch((*this)[next], depth);
  }

  void fetch() const {
    for (int64_t token = 0; token < count; ++token) prefetch((*this)[token], depth);
  }

  T* data;
  int64_t stride;
  int64_t count;
  int64_t depth;
};

/// Where a query's row starts in the bias.
inline int64_t bias_offset(const Attention& job, int64_t part, int64_t query) {
  return (part % (job.bias_count * job.heads) * job.queries.count + query) * job.keys.count;
}

/// One tile of queries times the transposed keys, plus the bias; all still to be multiplied by the scale.
template <bool Paired>
HWY_INLINE void score_tile(const Attention& job, int64_t part, int64_t first, const Matrix& queries, const Matrix& keys,
                           const Matrix& scores) {
  multiply<Paired>(rows_of(queries), keys, Paired ? job.depth / 2 : job.depth, scores);
  for (int64_t r = 0; r < std::min(tile_rows, job.queries.count - first) && job.bias != nullptr; ++r) {
    add_scaled(job.bias + bias_offset(job, part, first + r), job.keys.count, 1 / job.scale, scores[r]);
  }
}

}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
