// One head at a time: its keys and values are laid out in the cache once, and then a few queries at a time go through
// scores, softmax and mixing, so that the tokens x tokens matrix never exists.
#include <array>
#include <type_traits>

#include "unseen/ops/kernels/attention.h"
#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

template <bool Paired, class T>
void attend(const Attention& job, const Tokens& out) {
  using Weight = std::conditional_t<Paired, Bf16, float>;
  constexpr int64_t step = Paired ? 2 : 1;
  const int64_t depth = job.depth;
  const int64_t count = job.keys.count;
  const Matrix keys(depth / step, count);  // Transposed.
  const Matrix values((count + step - 1) / step, depth);
  const Matrix asking(tile_rows, depth);
  const Matrix scores(tile_rows, count);
  const Matrix weights(tile_rows, count);
  const Matrix mixed(tile_rows, depth);
  std::array<float, tile_rows> sums{};
  for (int64_t part = job.first_part; part < job.first_part + job.parts; ++part) {
    const auto head = [&](const Tokens& tokens) { return Head<T>(job, tokens, part); };
    head(job.values).fetch();
    head(job.keys).template copy_transposed<Paired>(keys, mixed[0]);
    head(job.values).template copy<Paired>(values);
    const Head<T> queries = head(job.queries);
    const Head<T> results = head(out);
    for (int64_t first = 0; first < queries.count; first += tile_rows) {
      const int64_t rows = std::min(tile_rows, queries.count - first);
      queries.template copy_tile<Paired>(first, asking);
      score_tile<Paired>(job, part, first, asking, keys, scores);
      for (int64_t r = 0; r < rows; ++r)
        sums[r] = exponentiate(scores[r], count, job.scale, reinterpret_cast<Weight*>(weights[r]));
      multiply<Paired>(rows_of(weights), values, (count + step - 1) / step, mixed);
      for (int64_t r = 0; r < rows; ++r) copy_scaled(mixed[r], depth, 1 / sums[r], results[first + r]);
    }
  }
}

void attention(const Attention& job, const Tokens& out) {
  if (!job.is_bf16) return attend<false, float>(job, out);
  job.depth % 2 == 0 && can_multiply(Operand::bf16) ? attend<true, Bf16>(job, out) : attend<false, Bf16>(job, out);
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(attention);

void attention(const Attention& job, const Tokens& out) { HWY_DYNAMIC_DISPATCH(attention)(job, out); }

}  // namespace unseen::ops::kernels
#endif
