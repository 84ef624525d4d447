#include "unseen/ops/linear.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>

#include "unseen/ops/backward.h"
#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/gradients.h"
#include "unseen/ops/kernels/rows.h"
#include "unseen/ops/slices.h"
#include "unseen/ops/training.h"
#include "unseen/ops/transpose.h"
#include "unseen/ops/weight_gradient.h"

namespace unseen::ops {
namespace {

Tensors tensors_of(const std::vector<Affine>& parts, const at::Tensor& gain) {
  Tensors tensors = {gain};
  for (const Affine& part : parts) tensors.insert(tensors.end(), {part.weight, part.bias});
  return tensors;
}

/// Calls `work(first, length, factor)` on the parts of a run of rows that belong to one image each.
template <class Work>
void for_images(int64_t first, int64_t length, int64_t rows, const at::Tensor& survivors, Work work) {
  if (!survivors.defined()) return work(first, length, 1.0F);
  for_blocks(first, length, rows / survivors.numel(), [&](int64_t image, int64_t start, int64_t count) {
    work(start, count, elements<float>(survivors)[image]);
  });
}

}  // namespace

Linear::Linear(std::vector<Affine> parts, at::Tensor gain)
    : parts_(std::move(parts)),
      gain_(std::move(gain)),
      plain_(tensors_of(parts_, gain_)),
      packed_(tensors_of(parts_, gain_)),
      transposed_(tensors_of(parts_, gain_)) {}

Linear Linear::dropped_at(double rate) const {
  Linear layer = *this;
  layer.drop_rate_ = rate;
  return layer;
}

Affine Linear::merged() const {
  Tensors weights;
  Tensors biases;
  for (const auto& [weight, bias] : parts_) {
    weights.push_back(weight.flatten(1));
    biases.push_back(bias.defined() ? bias : weight.new_zeros({weight.size(0)}));
  }
  Affine all = {weights.size() == 1 ? weights.front() : at::cat(weights), at::cat(biases)};
  if (gain_.defined()) all = {all.weight * gain_.unsqueeze(1), all.bias * gain_};
  return all;
}

void Linear::count_cost(const at::Tensor& x) const { multiply_adds += x.numel() / x.size(-1) * cost(); }

at::Tensor Linear::product(const at::Tensor& x, const Ending& ending) const {
  const c10::NoGradGuard unrecorded;
  const Operand operand = next_operand();
  count_cost(x);
  return packed_.get([&] { return Product(merged(), operand); }, operand)(x, ending);
}

at::Tensor Linear::recorded(const at::Tensor& output, const at::Tensor& input, const at::Tensor& slopes,
                            const at::Tensor& survivors, const at::Tensor& residual) const {
  const Affine all = merged();
  std::optional<Product> back;
  if (input.requires_grad()) {
    const c10::NoGradGuard unrecorded;
    const Operand operand = next_operand(/*may_quantise=*/false);
    back = transposed_.get([&] { return Product({transposed(all.weight.detach().to(operand_type()))}, operand); },
                           operand);
  }
  const auto backward = [back, survivors, learns = all.weight.requires_grad()](const at::Tensor& gradient,
                                                                               const Tensors& saved) {
    const at::Tensor& x = saved[0];
    const at::Tensor given = gradient.contiguous();
    const int64_t width = given.size(-1);
    const int64_t rows = given.numel() / width;
    const bool is_ready = !saved[1].defined() && !survivors.defined() && given.scalar_type() == x.scalar_type();
    const at::Tensor dy = is_ready ? given : x.new_empty(given.sizes());
    const at::Tensor bias = sum_slices(rows, width, [&](int64_t start, int64_t count, float* sums) {
      for_images(start, count, rows, survivors, [&](int64_t first, int64_t length, float factor) {
        const int64_t offset = first * width;
        kernels::scale_and_sum(buffer_of(given, offset), buffer_of(saved[1], offset), factor, length, width,
                               is_ready ? kernels::Buffer() : buffer_of(dy, offset), sums);
      });
    });
    return Tensors{back ? (*back)(dy, {dy.scalar_type()}) : at::Tensor(),
                   learns ? weight_gradient(dy.view({rows, width}), x.view({rows, -1})) : at::Tensor(), bias, gradient};
  };
  return with_backward(output, {input, all.weight, all.bias, residual}, {input, slopes}, backward);
}

at::Tensor Linear::operator()(const at::Tensor& x, Activation activation) const {
  if (takes_fast_path(x)) return product(x, {operand_type(), activation});
  const at::Tensor input = x.to(operand_type()).contiguous();
  if (!has_kernels(x)) {
    count_cost(x);
    const Affine all = plain_.get([&] { return merged().to(operand_type()); }, next_operand(/*may_quantise=*/false));
    return activate(at::linear(input, all.weight, all.bias), activation);
  }
  const at::Tensor y = product(input, {operand_type()});
  const bool is_quick = activation == Activation::quick_gelu;
  if (activation != Activation::gelu && !is_quick) return activate(recorded(y, input, {}, {}, {}), activation);
  const at::Tensor slopes = y.new_empty(y.sizes());
  for_slices(y.numel(), [&](int64_t first, int64_t length) {
    kernels::gelu_and_slope(buffer_of(y, first), length, is_quick, buffer_of(slopes, first));
  });
  return recorded(y, input, slopes, {}, {});
}

at::Tensor Linear::operator()(const at::Tensor& x, const at::Tensor& residual) const {
  if (!has_kernels(x)) return residual.to(at::kFloat) + drop_path((*this)(x), drop_rate_);
  const at::Tensor stream = residual.to(at::kFloat).contiguous();
  TORCH_CHECK(stream.sizes().slice(0, x.dim() - 1) == x.sizes().slice(0, x.dim() - 1));
  if (takes_fast_path(x)) return product(x, {.residual = stream});
  const at::Tensor input = x.to(operand_type()).contiguous();
  const at::Tensor factors = survivors(x.size(0), drop_rate_);
  if (!factors.defined()) return recorded(product(input, {.residual = stream}), input, {}, {}, stream);
  const at::Tensor y = product(input, {operand_type()});
  TORCH_CHECK(stream.sizes() == y.sizes());
  const at::Tensor sum = at::empty(stream.sizes(), at::kFloat);
  for_slices(y.numel(), [&](int64_t start, int64_t count) {
    for_images(start, count, y.numel(), factors, [&](int64_t first, int64_t length, float factor) {
      kernels::add(stream.data_ptr<float>() + first, buffer_of(y, first), factor, length,
                   sum.data_ptr<float>() + first);
    });
  });
  return recorded(sum, input, {}, factors, stream);
}

int64_t Linear::cost() const {
  int64_t total = 0;
  for (const Affine& part : parts_) total += part.weight.numel();
  return total;
}

}  // namespace unseen::ops
