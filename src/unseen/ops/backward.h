#pragma once

#include <functional>
#include <vector>

#include "unseen/core/tensor.h"

namespace unseen::ops {

using Tensors = std::vector<at::Tensor>;

/// From the gradient of the output and the saved tensors, the gradient of each input; undefined where none is needed.
using Backward = std::function<Tensors(const at::Tensor& gradient, const Tensors& saved)>;

/// Tells autograd how `output`, which a kernel made, depends on `inputs`. Inputs and saved tensors may be undefined.
at::Tensor with_backward(const at::Tensor& output, const Tensors& inputs, const Tensors& saved, Backward backward);

/// The gradient at `x` of a function that gives one number.
at::Tensor gradient_at(const at::Tensor& x, const std::function<at::Tensor(const at::Tensor&)>& function);

/// The gradient of one `number` at an input that it was computed from. The graph stays whole.
at::Tensor pull_on(const at::Tensor& input, const at::Tensor& number, bool is_differentiable = false);

/// The same values, through which the gradient passes multiplied by `factor`.
inline at::Tensor scale_gradient(const at::Tensor& x, double factor) { return x.detach() + (x - x.detach()) * factor; }

inline bool needs_gradient(const at::Tensor& x) { return x.defined() && x.requires_grad(); }

}  // namespace unseen::ops
