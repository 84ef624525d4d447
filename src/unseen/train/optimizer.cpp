#include "unseen/train/optimizer.h"

#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include "unseen/ops/packed.h"

namespace unseen {
namespace {

/// The elements in their order in memory, which a weight shares with its gradient and its moments.
at::Tensor in_memory(const at::Tensor& tensor) { return tensor.as_strided({tensor.numel()}, {1}); }

}  // namespace

Optimizer::Optimizer(const NamedTensors& tensors, TrainOptions options) : options_(std::move(options)) {
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.requires_grad()) continue;
    parameters_.push_back(
        {name, tensor, at::zeros_like(tensor), options_.optimizer == "adamw" ? at::zeros_like(tensor) : at::Tensor()});
  }
}

std::vector<at::Tensor> Optimizer::gradients() const {
  std::vector<at::Tensor> all;
  for (const Parameter& parameter : parameters_) {
    if (parameter.value.grad().defined()) all.push_back(parameter.value.grad());
  }
  return all;
}

double Optimizer::gradient_norm() const {
  std::vector<at::Tensor> squares = gradients();
  for (at::Tensor& item : squares) item = in_memory(item).dot(in_memory(item));
  return at::stack(squares).sum(at::kDouble).sqrt().item<double>();
}

void Optimizer::update(int64_t done, double divisor) {
  const c10::NoGradGuard unrecorded;
  const at::Tensor& any = parameters_.front().value;
  const at::Tensor count = any.new_full({}, done + 1);
  const at::Tensor scale = any.new_full({}, divisor);
  for (const auto& [name, value, mean, square] : parameters_) {
    const at::Tensor gradient = std::exchange(value.mutable_grad(), {});
    if (!gradient.defined()) continue;
    double rate = options_.learning_rate(done) * (name.starts_with(objective_prefix) ? options_.own_rate : 1);
    for (const auto& [prefix, factor] : options_.rates) rate *= name.starts_with(prefix) ? factor : 1;
    const bool is_matrix = value.dim() > 1 && name.ends_with("weight") && value.size(0) > 1;
    const double decay = is_matrix || options_.decays_all ? options_.weight_decay : 0;
    if (square.defined()) {
      at::_fused_adamw_(in_memory(value), in_memory(gradient), in_memory(mean), in_memory(square), {}, count, rate,
                        options_.momentum, /*beta2=*/0.999, decay,
                        /*eps=*/1e-8, /*amsgrad=*/false, /*maximize=*/false, scale);
    } else {
      mean.mul_(options_.momentum).add_(gradient, 1 / divisor).add_(value, decay);
      const bool looks_ahead = options_.optimizer == "nesterov";
      value.sub_(looks_ahead ? (mean * options_.momentum).add_(gradient, 1 / divisor).add_(value, decay) : mean, rate);
    }
    ops::mark_changed(value);
  }
}

NamedTensors Optimizer::state() const {
  NamedTensors state;
  for (const auto& [name, value, mean, square] : parameters_) {
    state["mean." + name] = mean;
    if (square.defined()) state["square." + name] = square;
  }
  return state;
}

}  // namespace unseen
