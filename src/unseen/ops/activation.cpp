#include "unseen/ops/activation.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>

namespace unseen::ops {

at::Tensor activate(const at::Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return x.relu();
    case Activation::gelu:
      return at::gelu(x);
    case Activation::gelu_tanh:
      return at::gelu(x, "tanh");
    case Activation::quick_gelu:
      return x * (x * 1.702).sigmoid();
    case Activation::silu:
      return at::silu(x);
    case Activation::none:
      break;
  }
  return x;
}

}  // namespace unseen::ops
