#include "unseen/ops/points.h"

#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding_bag.h>

#include "unseen/ops/backward.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/points.h"
#include "unseen/ops/path.h"
#include "unseen/ops/product.h"
#include "unseen/ops/slices.h"
#include "unseen/ops/transpose.h"
#include "unseen/ops/weight_gradient.h"

namespace unseen::ops {
namespace {

template <class Work>
void for_each_set(int64_t sets, Work work) {
  for_slices(sets, [&](int64_t first, int64_t count) {
    for (int64_t set = first; set < first + count; ++set) work(set);
  });
}

at::Tensor multiply(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor left = a.detach();
  const at::Tensor right = b.detach();
  at::Tensor result = at::empty({a.size(0), a.size(1), b.size(1)}, at::kFloat);
  for_each_set(a.size(0), [&](int64_t set) {
    const at::Tensor rows = left[set].t().is_contiguous() ? transposed(left[set].t()) : left[set].contiguous();
    Product({right[set]}, Operand::fp32)
        .multiply_rows(rows.data_ptr<float>(), a.size(1), result[set].data_ptr<float>());
  });
  return result;
}

/// Positions among the points of all the sets.
at::Tensor across_sets(const at::Tensor& chosen, int64_t points) {
  return (chosen + at::arange(chosen.size(0), chosen.options()).view({-1, 1, 1}) * points).flatten();
}

}  // namespace

at::Tensor products(const at::Tensor& a, const at::Tensor& b) {
  multiply_adds += a.numel() * b.size(1);
  if (!has_kernels(a)) return a.bmm(b.mT());
  if (takes_fast_path(a)) return multiply(a, b);
  return with_backward(multiply(a, b), {a, b}, {a, b}, [](const at::Tensor& gradient, const Tensors& saved) {
    return Tensors{multiply(gradient, saved[1].mT()), multiply(gradient.mT(), saved[0].mT())};
  });
}

at::Tensor largest(const at::Tensor& scores, int64_t count) {
  if (!has_kernels(scores)) return std::get<1>(scores.detach().topk(count));
  const int64_t width = scores.size(-1);
  TORCH_CHECK(count > 0 && count <= width);
  Indices shape = scores.sizes().vec();
  shape.back() = count;
  at::Tensor places = at::empty(shape, at::kLong);
  const at::Tensor plain = scores.detach().contiguous();
  for_slices(scores.numel() / width, [&](int64_t first, int64_t rows) {
    kernels::find_largest(elements<float>(plain).subspan(first * width, rows * width), width, count,
                          places.data_ptr<int64_t>() + first * count);
  });
  return places;
}

at::Tensor nearest_points(const at::Tensor& x, int64_t count) {
  const at::Tensor points = x.detach().contiguous();
  const int64_t size = x.size(1);
  multiply_adds += x.numel() * size;
  // With these added, a larger dot product is a smaller distance.
  const at::Tensor offsets = points.square().sum(2) * -0.5;
  if (!has_kernels(x)) return largest(offsets.unsqueeze(1).baddbmm(points, points.mT()), count);
  TORCH_CHECK(count > 0 && count <= size);
  at::Tensor places = at::empty({x.size(0), size, count}, at::kLong);
  for_each_set(x.size(0), [&](int64_t set) {
    constexpr int64_t block = 48;  // Rows whose scores stay in the cache.
    const Product closeness({points[set], offsets[set]}, Operand::fp32);
    std::vector<float> scores(block * size);
    for (int64_t row = set * size, end = row + size; row < end; row += block) {
      const int64_t rows = std::min(block, end - row);
      closeness.multiply_rows(points.data_ptr<float>() + row * x.size(2), rows, scores.data());
      kernels::find_largest(std::span(scores).first(rows * size), size, count,
                            places.data_ptr<int64_t>() + row * count);
    }
  });
  return places;
}

at::Tensor gather_points(const at::Tensor& x, const at::Tensor& chosen) {
  return x.flatten(0, 1).index_select(0, across_sets(chosen, x.size(1))).unflatten(0, chosen.sizes());
}

at::Tensor gather_max(const at::Tensor& x, const at::Tensor& chosen) {
  if (!has_kernels(x)) return gather_points(x, chosen).amax(2);
  const at::Tensor values = x.detach().contiguous();
  const at::Tensor places = chosen.contiguous();
  const int64_t rows = chosen.size(1);
  const int64_t count = chosen.size(2);
  const int64_t width = x.size(2);
  at::Tensor result = at::empty({x.size(0), rows, width}, at::kFloat);
  const bool records = !takes_fast_path(x) && x.requires_grad();
  const at::Tensor winners = records ? at::empty(result.sizes(), at::kInt) : at::Tensor();
  int32_t* won = records ? winners.data_ptr<int32_t>() : nullptr;
  for_slices(x.size(0) * rows, [&, from = values.data_ptr<float>(), to = result.data_ptr<float>(),
                                all = elements<int64_t>(places), size = x.size(1)](int64_t first, int64_t length) {
    for (int64_t row = first; row < first + length; ++row) {
      kernels::gather_largest(from + row / rows * size * width, width, all.subspan(row * count, count),
                              to + row * width, records ? won + row * width : nullptr);
    }
  });
  if (!records) return result;
  return with_backward(result, {x}, {winners},
                       [shape = x.sizes().vec()](const at::Tensor& gradient, const Tensors& saved) {
                         const at::Tensor given = gradient.contiguous();
                         const at::Tensor dx = at::empty(shape, at::kFloat);
                         for_each_set(shape[0], [&, width = shape[2]](int64_t set) {
                           const std::span<float> sums = elements<float>(dx[set].zero_());
                           const std::span<const float> pulls = elements<float>(given[set]);
                           const std::span<const int32_t> sources = elements<int32_t>(saved[0][set]);
                           for (int64_t first = 0; first < std::ssize(pulls); first += width) {
                             for (int64_t i = 0; i < width; ++i)
                               sums[sources[first + i] * width + i] += pulls[first + i];
                           }
                         });
                         return Tensors{dx};
                       });
}

at::Tensor gather_sum(const at::Tensor& x, const at::Tensor& chosen, const at::Tensor& weights) {
  const at::Tensor starts = at::arange(0, chosen.numel(), chosen.size(2), chosen.options());
  return std::get<0>(at::embedding_bag(x.flatten(0, 1), across_sets(chosen, x.size(1)), starts,
                                       /*scale_grad_by_freq=*/false, /*mode=*/0, /*sparse=*/false,
                                       weights.defined() ? weights.flatten() : weights, /*include_last_offset=*/false))
      .unflatten(0, {x.size(0), -1});
}

at::Tensor max_points(const at::Tensor& x) {
  if (!has_kernels(x)) return x.amax(1);
  return gather_max(x, at::arange(x.size(1)).expand({x.size(0), 1, -1})).squeeze(1);
}

at::Tensor max_of_products(const at::Tensor& x, const at::Tensor& weight) {
  multiply_adds += x.numel() * weight.size(0);
  if (!has_kernels(x)) return x.matmul(weight.t()).amax(1);
  const at::Tensor values = x.detach().contiguous();
  const Product product({weight.detach()}, Operand::fp32);
  const int64_t points = x.size(1);
  const int64_t outputs = weight.size(0);
  const bool records = !takes_fast_path(x) && (x.requires_grad() || weight.requires_grad());
  at::Tensor result = at::empty({x.size(0), outputs}, at::kFloat);
  const at::Tensor winners = records ? at::empty(result.sizes(), at::kInt) : at::Tensor();
  const Indices all = first_indices(points);
  for_slices(x.size(0), [&, from = values.data_ptr<float>(), to = result.data_ptr<float>(),
                         won = records ? winners.data_ptr<int32_t>() : nullptr](int64_t first, int64_t count) {
    const at::Tensor held = at::empty({points, outputs}, at::kFloat);
    auto* scores = held.data_ptr<float>();
    for (int64_t set = first; set < first + count; ++set) {
      product.multiply_rows(from + set * points * product.inputs(), points, scores);
      kernels::gather_largest(scores, outputs, all, to + set * outputs, records ? won + set * outputs : nullptr);
    }
  });
  if (!records) return result;
  const auto backward = [outputs](const at::Tensor& gradient, const Tensors& saved) {
    const at::Tensor given = gradient.contiguous();
    const at::Tensor dx = at::empty(saved[0].sizes(), at::kFloat);
    const int64_t each = dx.numel() / dx.size(0);
    const at::Tensor dw = sum_slices(dx.size(0), saved[1].numel(), [&](int64_t first, int64_t count, float* sums) {
      for (int64_t set = first; set < first + count; ++set) {
        float* own = dx.data_ptr<float>() + set * each;
        std::fill_n(own, each, 0);
        kernels::spread_pulls({saved[2].data_ptr<int32_t>() + set * outputs, dx.size(2)},
                              elements<float>(given).subspan(set * outputs, outputs),
                              saved[0].data_ptr<float>() + set * each, saved[1].data_ptr<float>(), own, sums);
      }
    });
    return Tensors{dx, dw.view(saved[1].sizes())};
  };
  return with_backward(result, {x, weight}, {values, weight.detach().contiguous(), winners}, backward);
}

at::Tensor raw_moments(const at::Tensor& x) {
  const at::Tensor rows = (has_kernels(x) ? x.detach() : x).flatten(0, 1).contiguous();
  const auto count = static_cast<double>(rows.size(0));
  at::Tensor moments =
      at::cat({has_kernels(x) ? weight_gradient(rows, rows) : rows.t().mm(rows), rows.sum(0, /*keepdim=*/true)}) /
      count;
  if (!has_kernels(x)) return moments;
  return with_backward(moments, {x}, {rows.view(x.sizes())}, [count](const at::Tensor& gradient, const Tensors& saved) {
    const at::Tensor square = gradient.slice(0, 0, -1);
    return Tensors{Product({(square + square.t()) / count, gradient[-1] / count}, Operand::fp32)(saved[0], {})};
  });
}

at::Tensor softmax_points(const at::Tensor& scores) {
  if (!has_kernels(scores)) return scores.softmax(1);
  at::Tensor shares = scores.detach().contiguous();
  for_each_set(scores.size(0),
               [&](int64_t set) { kernels::softmax_columns(elements<float>(shares[set]), shares.size(2)); });
  if (takes_fast_path(scores)) return shares;
  return with_backward(shares, {scores}, {shares}, [](const at::Tensor& gradient, const Tensors& saved) {
    return Tensors{at::_softmax_backward_data(gradient, saved[0], 1, at::kFloat)};
  });
}

}  // namespace unseen::ops
