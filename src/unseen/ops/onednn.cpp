#include "unseen/ops/onednn.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace unseen::ops::onednn {
namespace {

c10::OperatorHandle find(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
}

/// A boxed call depends on the operator's schema alone, not on the C++ signature that a torch version gives it.
c10::IValue call(const c10::OperatorHandle& op, torch::jit::Stack arguments) {
  op.callBoxed(arguments);
  return std::move(arguments.front());
}

c10::IValue or_none(const at::Tensor& tensor) { return tensor.defined() ? c10::IValue(tensor) : c10::IValue(); }
c10::IValue twice(int64_t value) { return c10::List<int64_t>({value, value}); }
c10::IValue no_scalars() { return c10::List<std::optional<at::Scalar>>(); }

/// How oneDNN names an activation, and what is left to apply afterwards when it has no such one.
struct PostOp {
  const char* name = "none";
  const char* algorithm = "";
  Activation unfused = Activation::none;
};

PostOp post_op(Activation activation) {
  switch (activation) {
    case Activation::relu:
      return {"relu"};
    case Activation::gelu:
      return {"gelu", "none"};
    case Activation::gelu_tanh:
      return {"gelu", "tanh"};
    case Activation::silu:
      return {"swish"};
    default:
      return {.unfused = activation};
  }
}

}  // namespace

bool available() {
#ifdef __x86_64__
  static const bool found = c10::Dispatcher::singleton().findSchema({"mkldnn::_linear_pointwise", ""}).has_value();
  return found;
#else
  return false;
#endif
}

bool allows_bf16() { return call(find("mkldnn::_is_mkldnn_bf16_supported"), {}).toBool(); }

bool& takes_bf16() {
#ifdef __x86_64__
  thread_local bool takes = available() && __builtin_cpu_supports("amx-bf16");
#else
  thread_local bool takes = false;
#endif
  return takes;
}

at::Tensor pack_linear(const at::Tensor& weight, int64_t rows) {
  static const auto op = find("mkldnn::_reorder_linear_weight");
  return call(op, {weight.contiguous(), rows}).toTensor();
}

at::Tensor linear(const at::Tensor& x, const at::Tensor& packed, const at::Tensor& bias, Activation activation) {
  static const auto op = find("mkldnn::_linear_pointwise");
  const PostOp post = post_op(activation);
  return activate(call(op, {x.contiguous(), packed, or_none(bias), post.name, no_scalars(), post.algorithm}).toTensor(),
                  post.unfused);
}

at::Tensor pack_conv(const at::Tensor& weight, const ConvGeometry& geometry, at::IntArrayRef input_shape) {
  static const auto op = find("mkldnn::_reorder_convolution_weight");
  return call(op, {weight, twice(geometry.padding), twice(geometry.stride), twice(geometry.dilation), geometry.groups,
                   input_shape})
      .toTensor();
}

at::Tensor conv(const at::Tensor& x, const at::Tensor& packed, const at::Tensor& bias, const ConvGeometry& geometry,
                Activation activation, const at::Tensor& residual) {
  static const auto plain = find("mkldnn::_convolution_pointwise");
  static const auto adding = find("mkldnn::_convolution_pointwise_", "binary");
  torch::jit::Stack arguments = {x.contiguous(at::MemoryFormat::ChannelsLast),
                                 packed,
                                 or_none(bias),
                                 twice(geometry.padding),
                                 twice(geometry.stride),
                                 twice(geometry.dilation),
                                 geometry.groups};
  if (residual.defined()) {
    arguments.emplace(arguments.begin(), residual.contiguous(at::MemoryFormat::ChannelsLast));
    arguments.insert(arguments.end(), {"add", c10::IValue()});
  }
  const bool fuses = !residual.defined() || activation == Activation::relu;  // Only ReLU may follow the sum.
  const PostOp post = fuses ? post_op(activation) : PostOp{.unfused = activation};
  arguments.insert(arguments.end(), {fuses ? post.name : c10::IValue(), no_scalars(), post.algorithm});
  return activate(call(residual.defined() ? adding : plain, std::move(arguments)).toTensor(), post.unfused);
}

}  // namespace unseen::ops::onednn
