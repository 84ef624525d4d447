#include "unseen/ops/linear.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>

#include "unseen/ops/cost.h"
#include "unseen/ops/kernels/buffer_of.h"
#include "unseen/ops/kernels/rows.h"

namespace unseen::ops {
namespace {

std::vector<at::Tensor> tensors_of(const std::vector<Affine>& parts, const at::Tensor& gain) {
  std::vector<at::Tensor> tensors = {gain};
  for (const Affine& part : parts) tensors.insert(tensors.end(), {part.weight, part.bias});
  return tensors;
}

}  // namespace

Linear::Linear(std::vector<Affine> parts, at::Tensor gain)
    : parts_(std::move(parts)), gain_(std::move(gain)), packed_(tensors_of(parts_, gain_)) {}

Affine Linear::merged() const {
  std::vector<at::Tensor> weights;
  std::vector<at::Tensor> biases;
  for (const auto& [weight, bias] : parts_) {
    weights.push_back(weight);
    biases.push_back(bias.defined() ? bias : weight.new_zeros({weight.size(0)}));
  }
  Affine all = {weights.size() == 1 ? weights.front() : at::cat(weights), at::cat(biases)};
  if (gain_.defined()) all = {all.weight * gain_.unsqueeze(1), all.bias * gain_};
  return {all.weight.to(operand_type()), all.bias};
}

at::Tensor Linear::operator()(const at::Tensor& x, Activation activation) const {
  multiply_adds += x.numel() / x.size(-1) * cost();
  const at::Tensor input = x.to(operand_type());
  if (!takes_fast_path(x)) {
    const Affine all = merged();
    return activate(at::linear(input, all.weight, all.bias.to(operand_type())), activation);
  }
  const auto [weight, bias] = packed_.get([&] {
    const Affine all = merged();
    constexpr int64_t typical_rows = 256;  // Fixed, so that the layout does not depend on which batch comes first.
    return PackedWeights::Value{onednn::pack_linear(all.weight, typical_rows), all.bias};
  });
  return onednn::linear(input, weight, bias, activation);
}

at::Tensor Linear::operator()(const at::Tensor& x, const at::Tensor& residual) const {
  const at::Tensor y = (*this)(x);
  if (!takes_fast_path(x)) return residual.to(at::kFloat) + y;
  const at::Tensor stream = residual.to(at::kFloat).contiguous();
  TORCH_CHECK(stream.sizes() == y.sizes());
  at::Tensor sum = stream.new_empty(stream.sizes());
  kernels::add(stream.data_ptr<float>(), buffer_of(y), y.numel(), sum.data_ptr<float>());
  return sum;
}

int64_t Linear::cost() const {
  int64_t total = 0;
  for (const Affine& part : parts_) total += part.weight.numel();
  return total;
}

}  // namespace unseen::ops
