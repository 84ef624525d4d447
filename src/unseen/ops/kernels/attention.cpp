// One head at a time: its keys and values are widened into the cache once, and then a few queries at a time go through
// scores, softmax and mixing, so that the tokens x tokens matrix never exists.
#include "unseen/ops/kernels/attention.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

using Vec = hn::Vec<Wide>;

// A tile of sums stays in registers: 24 of AVX-512's 32, or 12 of the 16 that narrower sets have.
constexpr int64_t tile_rows = 6;
constexpr int64_t tile_vectors = lanes >= 16 ? 4 : 2;

int64_t padded(int64_t count) { return (count + lanes - 1) / lanes * lanes; }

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

template <int64_t Vectors>
HWY_INLINE void multiply_tile(const Matrix& a, const Matrix& b, int64_t inner, int64_t column, const Matrix& c) {
  Vec sums[tile_rows * Vectors];
#pragma GCC unroll 24
  for (Vec& sum : sums) sum = hn::Zero(Wide());
  for (int64_t k = 0; k < inner; ++k) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < tile_rows * Vectors; ++i) {
      sums[i] =
          hn::MulAdd(hn::Set(Wide(), a[i / Vectors][k]), load(Wide(), b[k] + column + i % Vectors * lanes), sums[i]);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < tile_rows * Vectors; ++i)
    store(Wide(), sums[i], c[i / Vectors] + column + i % Vectors * lanes);
}

/// c = a b, where `a` is [tile_rows, inner].
HWY_NOINLINE void multiply(const Matrix& a, const Matrix& b, int64_t inner, const Matrix& c) {
  int64_t column = 0;
  for (; column + tile_vectors * lanes <= b.stride(); column += tile_vectors * lanes) {
    multiply_tile<tile_vectors>(a, b, inner, column, c);
  }
  for (; column < b.stride(); column += lanes) multiply_tile<1>(a, b, inner, column, c);
}

/// 2^x for x <= 0, to a relative error of 3e-7: the Taylor series on the fraction, and the rest in the exponent bits.
HWY_INLINE Vec exp2_negative(Vec x) {
  const Wide d;
  const Vec lowest = hn::Set(d, -100.0F);  // Far enough from denormals, which are slow, that products stay normal.
  x = hn::IfThenElse(hn::Lt(x, lowest), lowest, x);
  const Vec whole = hn::Round(x);
  const Vec t = hn::Mul(hn::Sub(x, whole), hn::Set(d, std::numbers::ln2_v<float>));
  Vec series = hn::Set(d, 1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, t, hn::Set(d, term));
  }
  const hn::RebindToSigned<Wide> di;
  return hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(hn::NearestInt(whole), hn::Set(di, 127)))));
}

/// Turns base-2 scores into unnormalised softmax weights, and returns their sum.
HWY_INLINE float exponentiate(float* scores, int64_t count) {
  const Wide d;
  const int64_t end = padded(count);
  std::fill(scores + count, scores + end, -HUGE_VALF);
  Vec largest = load(d, scores);
  for (int64_t i = lanes; i < end; i += lanes) largest = hn::Max(largest, load(d, scores + i));
  largest = hn::MaxOfLanes(d, largest);
  Vec sum = hn::Zero(d);
  for (int64_t i = 0; i < end; i += lanes) {
    const Vec weights = exp2_negative(hn::Sub(load(d, scores + i), largest));
    store(d, weights, scores + i);
    sum = hn::Add(sum, weights);
  }
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

template <class From, class To>
HWY_INLINE void copy_scaled(const From* from, int64_t count, float factor, To* to) {
  for_lanes(count,
            [=](auto d, int64_t i) HWY_ATTR { store(d, hn::Mul(load(d, from + i), hn::Set(d, factor)), to + i); });
}

template <class T>
void attend(const T* qkv, const AttentionShape& shape, T* out) {
  const auto [batch, tokens, queries, heads, depth] = shape;
  const int64_t width = heads * depth;
  const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(depth));
  const Matrix keys(depth, tokens);  // Transposed.
  const Matrix values(tokens, depth);
  const Matrix asking(tile_rows, depth);
  const Matrix weights(tile_rows, tokens);
  const Matrix mixed(tile_rows, depth);
  std::array<float, tile_rows> sums{};
  for (int64_t job = 0; job < batch * heads; ++job) {
    const T* source = qkv + job / heads * tokens * 3 * width + job % heads * depth;
    T* target = out + job / heads * queries * width + job % heads * depth;
    for (int64_t token = 0; token < tokens; ++token) {
      copy_scaled(source + (3 * token + 1) * width, depth, scale, values[token]);
      for (int64_t i = 0; i < depth; ++i) keys[i][token] = values[token][i];
      copy_scaled(source + (3 * token + 2) * width, depth, 1, values[token]);
    }
    for (int64_t first = 0; first < queries; first += tile_rows) {
      const int64_t rows = std::min(tile_rows, queries - first);
      for (int64_t r = 0; r < rows; ++r) copy_scaled(source + 3 * (first + r) * width, depth, 1, asking[r]);
      multiply(asking, keys, depth, weights);
      for (int64_t r = 0; r < rows; ++r) sums[r] = exponentiate(weights[r], tokens);
      multiply(weights, values, tokens, mixed);
      for (int64_t r = 0; r < rows; ++r) copy_scaled(mixed[r], depth, 1 / sums[r], target + (first + r) * width);
    }
  }
}

void attention(Buffer qkv, const AttentionShape& shape, Buffer out) {
  out.visit([&]<class T>(T* to) HWY_ATTR { attend(static_cast<T*>(qkv.data), shape, to); });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(attention);

void attention(Buffer qkv, const AttentionShape& shape, Buffer out) {
  HWY_DYNAMIC_DISPATCH(attention)(qkv, shape, out);
}

}  // namespace unseen::ops::kernels
#endif
