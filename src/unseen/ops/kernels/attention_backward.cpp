// One head at a time. A few queries at a time have their softmax worked out again, which gives their own gradient; the
// weights and the gradients of the scores are kept for the two products over all queries that give the rest.
#include <type_traits>

#include "unseen/ops/kernels/attention.h"
#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/attention_backward.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

/// Turns unnormalised weights, and their gradients, into the softmax and the gradients of its arguments.
HWY_INLINE void softmax_backward(float* weights, float* pulls, int64_t count, float sum) {
  const Wide d;
  const Vec share = hn::Set(d, 1 / sum);
  Vec mean = hn::Zero(d);
  for (int64_t i = 0; i < count; i += lanes) mean = hn::MulAdd(load(d, weights + i), load(d, pulls + i), mean);
  mean = hn::Mul(hn::SumOfLanes(d, mean), share);
  for (int64_t i = 0; i < count; i += lanes) {
    const Vec weight = hn::Mul(load(d, weights + i), share);
    store(d, weight, weights + i);
    store(d, hn::Mul(weight, hn::Sub(load(d, pulls + i), mean)), pulls + i);
  }
}

/// Keeps a tile as rows `first` on of the left side of a product over the queries. A row without a partner gets zeros.
template <bool Paired>
HWY_INLINE void keep_tile(const Matrix& tile, int64_t rows, int64_t first, const Matrix& all) {
  const Wide d;
  const hn::RebindToUnsigned<Wide> du;
  for (int64_t r = 0; r < rows; r += Paired ? 2 : 1) {
    for (int64_t i = 0; i < tile.stride(); i += lanes) {
      if constexpr (Paired) {
        const auto high = r + 1 < rows ? bf16_bits(d, load(d, tile[r + 1] + i)) : hn::Zero(du);
        const auto pair = hn::Or(bf16_bits(d, load(d, tile[r] + i)), hn::ShiftLeft<16>(high));
        store(d, hn::BitCast(d, pair), all[(first + r) / 2] + i);
      } else {
        store(d, load(d, tile[r] + i), all[first + r] + i);
      }
    }
  }
}

template <bool Paired, class T>
void attend_backward(const Attention& job, const AttentionGradients& gradients) {
  using Weight = std::conditional_t<Paired, Bf16, float>;
  constexpr int64_t step = Paired ? 2 : 1;
  const int64_t depth = job.depth;
  const int64_t count = job.keys.count;
  const int64_t key_steps = (count + step - 1) / step;
  const int64_t query_steps = (job.queries.count + step - 1) / step;
  const Matrix keys_across(depth / step, count);
  const Matrix values_across(depth / step, count);
  const Matrix keys(key_steps, depth);
  const Matrix by_query(query_steps, depth);
  const Matrix all_weights(query_steps, count + tile_rows);  // The last tile of columns may reach past the keys.
  const Matrix all_pulls(query_steps, count + tile_rows);
  const Matrix tile(tile_rows, depth);
  const Matrix weights(tile_rows, count);
  const Matrix pulls(tile_rows, count);
  const Matrix operand(tile_rows, count);
  const Matrix product(tile_rows, depth);
  const auto write_tile = [&](const Head<T>& to, int64_t first, float factor) HWY_ATTR {
    for (int64_t r = 0; r < std::min(tile_rows, to.count - first); ++r)
      copy_scaled(product[r], depth, factor, to[first + r]);
  };
  const auto over_queries = [&](const Matrix& left, const Head<T>& right, float factor, const Head<T>& to) HWY_ATTR {
    right.template copy<Paired>(by_query);
    for (int64_t first = 0; first < count; first += tile_rows) {
      multiply<Paired>(columns_of(left, first), by_query, query_steps, product);
      write_tile(to, first, factor);
    }
  };
  for (int64_t part = job.first_part; part < job.first_part + job.parts; ++part) {
    const auto head = [&](const Tokens& tokens) { return Head<T>(job, tokens, part); };
    head(job.values).fetch();
    head(job.keys).template copy_transposed<Paired>(keys_across, product[0]);
    head(job.keys).template copy<Paired>(keys);
    head(job.values).template copy_transposed<Paired>(values_across, product[0]);
    const Head<T> queries = head(job.queries);
    const Head<T> given = head(gradients.output);
    for (int64_t first = 0; first < queries.count; first += tile_rows) {
      const int64_t rows = std::min(tile_rows, queries.count - first);
      queries.template copy_tile<Paired>(first, tile);
      score_tile<Paired>(job, part, first, tile, keys_across, weights);
      given.template copy_tile<Paired>(first, tile);
      multiply<Paired>(rows_of(tile), values_across, depth / step, pulls);
      for (int64_t r = 0; r < rows; ++r) {
        softmax_backward(weights[r], pulls[r], count, exponentiate(weights[r], count, job.scale, weights[r]));
        copy_scaled(pulls[r], padded(count), 1, reinterpret_cast<Weight*>(operand[r]));
        if (gradients.bias != nullptr)
          add_scaled(pulls[r], count, 1, gradients.bias + bias_offset(job, part, first + r));
      }
      keep_tile<Paired>(weights, rows, first, all_weights);
      keep_tile<Paired>(pulls, rows, first, all_pulls);
      multiply<Paired>(rows_of(operand), keys, key_steps, product);
      write_tile(head(gradients.queries), first, job.scale);
    }
    over_queries(all_weights, given, 1, head(gradients.values));
    over_queries(all_pulls, queries, job.scale, head(gradients.keys));
  }
}

void attention_backward(const Attention& job, const AttentionGradients& gradients) {
  if (!job.is_bf16) return attend_backward<false, float>(job, gradients);
  job.depth % 2 == 0 && can_multiply(Operand::bf16) ? attend_backward<true, Bf16>(job, gradients)
                                                    : attend_backward<false, Bf16>(job, gradients);
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(attention_backward);

void attention_backward(const Attention& job, const AttentionGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(attention_backward)(job, gradients);
}

}  // namespace unseen::ops::kernels
#endif
