#undef TORCH_ASSERT_ONLY_METHOD_OPERATORS  // Autograd's headers include every operator.
#include "unseen/ops/backward.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace unseen::ops {
namespace {

using torch::autograd::AutogradContext;

struct Derivative final : torch::CustomClassHolder {
  Backward backward;
  Indices defined;  ///< The inputs that autograd was told of.
};

struct Call {
  at::Tensor output;
  Tensors saved;
  c10::intrusive_ptr<Derivative> derivative;
};

struct FusedOperator : torch::autograd::Function<FusedOperator> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/, const Call& call) {
    context->save_for_backward(call.saved);
    context->saved_data["derivative"] = c10::IValue::make_capsule(call.derivative);
    return call.output.detach();
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    TORCH_CHECK(!c10::GradMode::is_enabled(), "second derivatives need an ops::PlainScope");
    const auto derivative =
        c10::static_intrusive_pointer_cast<Derivative>(context->saved_data["derivative"].toCapsule());
    Tensors results =
        gathered(derivative->backward(gradients.front(), context->get_saved_variables()), derivative->defined);
    results.emplace_back();  // For the Call.
    return results;
  }
};

}  // namespace

at::Tensor with_backward(const at::Tensor& output, const Tensors& inputs, const Tensors& saved, Backward backward) {
  const auto derivative = c10::make_intrusive<Derivative>();
  derivative->backward = std::move(backward);
  derivative->defined = indices_where(std::ssize(inputs), [&](int64_t i) { return inputs[i].defined(); });
  const Tensors defined = gathered(inputs, derivative->defined);
  return FusedOperator::apply(at::TensorList(defined), Call{output, saved, derivative});
}

at::Tensor gradient_at(const at::Tensor& x, const std::function<at::Tensor(const at::Tensor&)>& function) {
  const c10::AutoGradMode recorded(true);
  const at::Tensor input = x.detach().requires_grad_();
  function(input).backward({}, /*retain_graph=*/false, /*create_graph=*/false, at::TensorList(input));
  return input.grad();
}

at::Tensor pull_on(const at::Tensor& input, const at::Tensor& number, bool is_differentiable) {
  return torch::autograd::grad({number}, {input}, {}, /*retain_graph=*/true, is_differentiable).front();
}

}  // namespace unseen::ops
