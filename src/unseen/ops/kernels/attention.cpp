// One head at a time: its keys and values are laid out in the cache once, and then a few queries at a time go through
// scores, softmax and mixing, so that the tokens x tokens matrix never exists.
#include "unseen/ops/kernels/attention.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include <numbers>
#include <type_traits>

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

// With `Paired`, each 32-bit element of a matrix holds two bf16 numbers that are neighbours along the inner axis, and
// one instruction multiplies both. Debian's Highway does not have that instruction yet.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
bool can_pair() { return __builtin_cpu_supports("avx512bf16"); }
HWY_INLINE Vec add_pair_products(Vec a, Vec b, Vec sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}
#else
bool can_pair() { return false; }
HWY_INLINE Vec add_pair_products(Vec /*a*/, Vec /*b*/, Vec /*sum*/) { std::abort(); }
#endif

template <bool Paired, int64_t Vectors>
HWY_INLINE void multiply_tile(const Matrix& a, const Matrix& b, int64_t inner, int64_t column, const Matrix& c) {
  Vec sums[tile_rows * Vectors];
#pragma GCC unroll 24
  for (Vec& sum : sums) sum = hn::Zero(Wide());
  for (int64_t k = 0; k < inner; ++k) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < tile_rows * Vectors; ++i) {
      const Vec left = hn::Set(Wide(), a[i / Vectors][k]);
      const Vec right = load(Wide(), b[k] + column + i % Vectors * lanes);
      sums[i] = Paired ? add_pair_products(left, right, sums[i]) : hn::MulAdd(left, right, sums[i]);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < tile_rows * Vectors; ++i)
    store(Wide(), sums[i], c[i / Vectors] + column + i % Vectors * lanes);
}

/// c = a b, where `a` is [tile_rows, inner].
template <bool Paired>
HWY_NOINLINE void multiply(const Matrix& a, const Matrix& b, int64_t inner, const Matrix& c) {
  int64_t column = 0;
  for (; column + tile_vectors * lanes <= b.stride(); column += tile_vectors * lanes) {
    multiply_tile<Paired, tile_vectors>(a, b, inner, column, c);
  }
  for (; column < b.stride(); column += lanes) multiply_tile<Paired, 1>(a, b, inner, column, c);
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

/// Writes the unnormalised softmax weights of `scale` times the scores, and returns their sum.
template <class Weight>
HWY_INLINE float exponentiate(float* scores, int64_t count, float scale, Weight* out) {
  const Wide d;
  const int64_t end = padded(count);
  std::fill(scores + count, scores + end, -HUGE_VALF);
  Vec largest = load(d, scores);
  for (int64_t i = lanes; i < end; i += lanes) largest = hn::Max(largest, load(d, scores + i));
  largest = hn::MaxOfLanes(d, largest);
  const Vec to_base_2 = hn::Set(d, scale * std::numbers::log2e_v<float>);
  Vec sum = hn::Zero(d);
  for (int64_t i = 0; i < end; i += lanes) {
    const Vec weights = exp2_negative(hn::Mul(hn::Sub(load(d, scores + i), largest), to_base_2));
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

/// Two tokens' numbers, interleaved, as one row.
HWY_INLINE void pair_rows(const Bf16* first, const Bf16* second, int64_t depth, float* to) {
  for_lanes(depth, [=](auto d, int64_t i) HWY_ATTR {
    const auto low = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), load(d, first + i)));
    store(d, hn::Or(hn::BitCast(d, low), second != nullptr ? load(d, second + i) : hn::Zero(d)), to + i);
  });
}

template <bool Paired, class T>
void attend(const Attention& job, T* out) {
  using Weight = std::conditional_t<Paired, Bf16, float>;
  constexpr int64_t step = Paired ? 2 : 1;
  const int64_t depth = job.depth;
  const int64_t queries = job.queries.count;
  const int64_t count = job.keys.count;
  const Matrix keys(depth / step, count);  // Transposed.
  const Matrix values((count + step - 1) / step, depth);
  const Matrix asking(tile_rows, depth);
  const Matrix scores(tile_rows, count);
  const Matrix weights(tile_rows, count);
  const Matrix mixed(tile_rows, depth);
  std::array<float, tile_rows> sums{};
  for (int64_t part = 0; part < job.batch * job.heads; ++part) {
    const int64_t image = part / job.heads;
    const int64_t column = part % job.heads * depth;
    const auto row = [&](const Tokens& tokens, int64_t token) {
      return static_cast<const T*>(tokens.data) + image * tokens.batch_stride + token * tokens.token_stride + column;
    };
    for (int64_t token = 0; token < count; ++token) {
      copy_row<Paired>(row(job.keys, token), depth, mixed[0]);
      for (int64_t i = 0; i < depth / step; ++i) keys[i][token] = mixed[0][i];
      if (token + 8 < count) prefetch(row(job.keys, token + 8), depth);
      prefetch(row(job.values, token), depth);
    }
    for (int64_t token = 0; token < count; token += step) {
      if constexpr (Paired) {
        pair_rows(row(job.values, token), token + 1 < count ? row(job.values, token + 1) : nullptr, depth,
                  values[token / 2]);
      } else {
        copy_scaled(row(job.values, token), depth, 1, values[token]);
      }
    }
    for (int64_t first = 0; first < queries; first += tile_rows) {
      const int64_t rows = std::min(tile_rows, queries - first);
      for (int64_t r = 0; r < rows; ++r) copy_row<Paired>(row(job.queries, first + r), depth, asking[r]);
      for (int64_t next = first + rows; next < std::min(first + 2 * tile_rows, queries); ++next) {
        prefetch(row(job.queries, next), depth);
      }
      multiply<Paired>(asking, keys, depth / step, scores);
      for (int64_t r = 0; r < rows && job.bias != nullptr; ++r) {
        add_scaled(job.bias + (part % (job.bias_count * job.heads) * queries + first + r) * count, count, 1 / job.scale,
                   scores[r]);
      }
      for (int64_t r = 0; r < rows; ++r)
        sums[r] = exponentiate(scores[r], count, job.scale, reinterpret_cast<Weight*>(weights[r]));
      multiply<Paired>(weights, values, (count + step - 1) / step, mixed);
      for (int64_t r = 0; r < rows; ++r) {
        copy_scaled(mixed[r], depth, 1 / sums[r], out + (image * queries + first + r) * job.heads * depth + column);
      }
    }
  }
}

void attention(const Attention& job, Buffer out) {
  if (out.is_bf16 && job.depth % 2 == 0 && can_pair()) return attend<true>(job, static_cast<Bf16*>(out.data));
  out.visit([&](auto* to) HWY_ATTR { attend<false>(job, to); });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(attention);

void attention(const Attention& job, Buffer out) { HWY_DYNAMIC_DISPATCH(attention)(job, out); }

}  // namespace unseen::ops::kernels
#endif
