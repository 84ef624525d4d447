// Each fast path against the plain ATen path, on random shapes, for every instruction set that this CPU has.
#include <hwy/targets.h>

#include "support/helpers.h"
#include "unseen/core/random.h"
#include "unseen/core/runtime.h"
#include "unseen/ops/attention.h"
#include "unseen/ops/conv.h"
#include "unseen/ops/norm.h"
#include "unseen/ops/pool.h"
#include "unseen/ops/training.h"
#include "unseen/ops/weight_gradient.h"

namespace unseen::ops {
namespace {

constexpr std::array activations = {Activation::none,      Activation::relu,       Activation::gelu,
                                    Activation::gelu_tanh, Activation::quick_gelu, Activation::silu};

class FastPath : public testing::TestWithParam<int> {
 protected:
  FastPath() { at::manual_seed(GetParam()); }
  ~FastPath() override { onednn::takes_bf16() = onednn_takes_bf16_; }

  int64_t between(int64_t low, int64_t high) { return low + random_.below(high - low + 1); }
  static Activation activation() { return activations[GetParam() % activations.size()]; }

  template <class Compute>
  static auto plainly(const Compute& compute) {
    const PlainScope scope;
    return compute();
  }

  /// On the output, and on the gradient that a random one gives each of `leaves`.
  static void expect_same_gradients(const std::vector<at::Tensor>& leaves, const std::function<at::Tensor()>& compute) {
    for (const at::Tensor& leaf : leaves) leaf.requires_grad_();
    const at::Tensor pull = at::randn(compute().sizes());
    const auto results = [&] {
      const TrainingScope training(/*seed=*/0);
      std::vector<at::Tensor> all = {compute()};
      (all.front() * pull).sum().backward();
      for (const at::Tensor& leaf : leaves) all.push_back(std::exchange(leaf.mutable_grad(), {}));
      return all;
    };
    const std::vector<at::Tensor> plain = plainly(results);
    const auto expect_within = [&](double tolerance) {
      for (size_t i = 0; const at::Tensor& fused : results()) {
        EXPECT_LE((fused - plain[i]).norm().item<double>(), tolerance * (1 + plain[i].norm().item<double>())) << i;
        ++i;
      }
    };
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      expect_within(2e-5);
      if (!has_fast_bf16()) continue;
      const PrecisionScope scope(Precision::bf16);
      expect_within(activation() == Activation::relu ? 0.15 : 3e-2);  // Rounding flips some ReLUs.
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  static void expect_agreement(const std::function<at::Tensor()>& compute) {
    const at::Tensor plain = plainly(compute);
    const c10::NoGradGuard inference;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_LT(relative_error(compute(), plain), 1e-5) << hwy::TargetName(target);
      if (!has_fast_bf16()) continue;
      const PrecisionScope scope(Precision::bf16);
      EXPECT_LT(relative_error(compute(), plain), 2e-2) << hwy::TargetName(target);
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  /// Also in int8, and as a CPU with AMX computes it. `compute` makes its layer anew, which is then packed anew.
  static void expect_every_product_to_agree(const std::function<at::Tensor()>& compute) {
    expect_agreement(compute);
    const at::Tensor plain = plainly(compute);
    const c10::NoGradGuard inference;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      if (!has_fast_int8()) continue;
      const Int8Scope scope(Parts().set(), 1);
      const double error = relative_error(compute(), plain);
      EXPECT_TRUE(error > 1e-4 && error < 3e-2) << hwy::TargetName(target) << ": " << error;
    }
    hwy::SetSupportedTargetsForTest(0);
    if (!has_fast_bf16()) return;
    const PrecisionScope scope(Precision::bf16);
    onednn::takes_bf16() = true;
    EXPECT_LT(relative_error(compute(), plain), 2e-2) << "oneDNN";
    onednn::takes_bf16() = false;
  }

 private:
  bool onednn_takes_bf16_ = std::exchange(onednn::takes_bf16(), false);
  Random random_{static_cast<uint64_t>(GetParam()), "shapes"};
};

TEST_P(FastPath, Linear) {
  const int64_t in = between(8, 90);
  const int64_t out = between(8, 70);
  const Affine first = {at::randn({out, in}) / 4, at::randn({out})};
  const at::Tensor second = at::randn({out, in, 1, 1}) / 4;
  const at::Tensor gain = at::randn({2 * out});
  const Linear layer({first, {second}}, gain);
  const at::Tensor x = at::randn({between(1, 3), between(1, 20), in});
  const at::Tensor residual = at::randn({x.size(0), x.size(1), 2 * out});
  expect_agreement([&] { return layer(x, activation()); });
  expect_agreement([&] { return layer(x, residual); });
  expect_same_gradients({x, first.weight, first.bias, second, gain}, [&] { return layer(x, activation()); });
  expect_same_gradients({x, residual, first.weight, first.bias, second, gain},
                        [&] { return layer.dropped_at(0.3)(x, residual); });
}

TEST_P(FastPath, Conv) {
  const int64_t groups = between(1, 2);
  const int64_t out = groups * between(4, 20);
  const int64_t kernel = 2 * between(0, 2) + 1;
  const BatchNorm norm = {at::randn({out}), at::randn({out}), at::randn({out}), at::randn({out}).exp()};
  const at::Tensor weight = at::randn({out, between(3, 9), kernel, kernel});
  const Conv conv({weight, at::randn({out})}, {between(1, 2), kernel, groups, between(1, 2)}, norm,
                  GetParam() % 2 == 0);
  const at::Tensor x = at::randn({between(1, 3), groups * weight.size(1), between(3, 15), between(3, 15)});
  const at::Tensor residual = at::randn({x.size(0), out, conv.output_size(x.size(2)), conv.output_size(x.size(3))});
  expect_agreement([&] { return conv(x, activation()); });
  expect_agreement([&] { return conv(x, activation(), residual.clone()); });
}

TEST_P(FastPath, ProductsOfManyBlocksPanelsAndStretches) {
  const int64_t in = GetParam() % 2 == 0 ? 32 * between(1, 220) : between(8, 7000);
  const int64_t out = between(1, 150);
  const Affine affine = {at::randn({out, in}) / std::sqrt(in), at::randn({out})};
  const at::Tensor x = at::randn({between(1, 600), in});
  const at::Tensor residual = at::randn({x.size(0), out});
  expect_every_product_to_agree([&] { return Linear({affine})(x, activation()); });
  expect_every_product_to_agree([&] { return Linear({affine})(x, residual); });
}

TEST_P(FastPath, ConvolutionsOfAnyGeometry) {
  const int64_t in = between(8, 300);
  const int64_t side = between(1, 4);
  const Affine kernel = {at::randn({between(1, 100), in, side, side}) / std::sqrt(in), at::Tensor()};
  const ConvGeometry geometry = {.stride = between(1, 3), .padding = between(0, 2), .dilation = between(1, 2)};
  const at::Tensor x = at::randn({between(1, 3), in, between(7, 20), between(7, 20)}) + 0.5;
  const at::Tensor residual = at::randn(Conv(kernel, geometry)(x).sizes());
  expect_every_product_to_agree([&] { return Conv(kernel, geometry)(x, activation(), residual.clone()); });
}

TEST_P(FastPath, ConvolutionsThatSuitWinograd) {
  const int64_t in = between(16, 300);
  const Affine kernel = {at::randn({between(1, 70), in, 3, 3}) / std::sqrt(in)};
  const Conv conv({kernel.weight, GetParam() % 2 == 0 ? at::randn({kernel.weight.size(0)}) : at::Tensor()},
                  {.padding = 1});
  const at::Tensor x = at::randn({between(1, 4), in, between(12, 33), between(12, 33)}) + 0.5;
  const at::Tensor residual = at::randn(conv(x).sizes());
  expect_agreement([&] { return conv(x, activation()); });
  expect_agreement([&] { return conv(x, activation(), residual.clone()); });
}

TEST_P(FastPath, AnImageGetsTheSameBitsInAnyBatch) {
  const c10::NoGradGuard inference;
  const Conv conv({at::randn({40, 24, 3, 3})}, {.padding = 1});
  const at::Tensor x = at::randn({5, 24, between(3, 15), between(3, 15)});
  const Int8Scope scope(has_fast_int8() && GetParam() % 2 == 0 ? Parts().set() : Parts(), 1);
  EXPECT_TRUE(conv(x)[3].equal(conv(x.narrow(0, 3, 1))[0]));
}

TEST_P(FastPath, GradientsOfWeightsThatSuitTheKernel) {
  const int64_t in = 16 * between(1, 5);
  const int64_t out = 16 * (GetParam() % 4 == 0 ? between(33, 70) : between(1, 3));
  const int64_t side = between(1, 3);
  const Affine kernel = {at::randn({out, in, side, side}) / 8, at::randn({out})};
  const Conv conv(kernel, {.stride = between(1, 2), .padding = between(0, 2), .dilation = between(1, 2)});
  const at::Tensor x = at::randn({between(1, 3), in, between(5, 24), between(5, 24)});
  expect_same_gradients({x, kernel.weight, kernel.bias}, [&] { return conv(x); });

  const at::Tensor rows = at::randn({between(1, 1400), in});
  const at::Tensor weight = at::randn({out, in}) / 8;
  expect_same_gradients({rows, weight}, [&] { return Linear({{weight}})(rows); });
}

TEST_P(FastPath, GradientsOfFiltersOfAnyWidth) {
  const int64_t in = between(16, 70);
  const int64_t side = between(1, 3);
  const ConvGeometry geometry = {.stride = between(1, 2), .padding = between(0, 2), .dilation = between(1, 2)};
  const OperatorThreads several(between(2, 3));
  // Threads share out many outputs on a small map, and the positions of a large one.
  for (const auto& [out, size] : {std::pair(between(192, 230), 6), std::pair(between(1, 40), 30)}) {
    const at::Tensor weight = at::randn({out, in, side, side}) / 8;
    const at::Tensor x = at::randn({3, in, size, size + 1});
    ASSERT_TRUE(suits_kernel(x, weight.sizes(), geometry));
    expect_same_gradients({x, weight}, [&] { return Conv({weight}, geometry)(x); });
  }
}

TEST_P(FastPath, GradientsOfConvolutionsThatSuitWinograd) {
  const int64_t in = between(16, 80);
  const int64_t out = between(1, 20);
  const Affine kernel = {at::randn({out, in, 3, 3}) / 8, at::randn({out})};
  const OperatorThreads two(2);
  const at::Tensor x = at::randn({4, in, between(23, 27), between(23, 27)});
  expect_same_gradients({x, kernel.weight, kernel.bias}, [&] { return Conv(kernel, {.padding = 1})(x); });
}

TEST_P(FastPath, DepthwiseConv) {
  const int64_t channels = between(2, 40);
  const int64_t side = 2 * between(0, 3) + 1;
  const Affine kernel = {at::randn({channels, 1, side, side}), at::randn({channels})};
  const Conv conv(kernel, {.padding = side / 2, .groups = channels});
  const at::Tensor x = at::randn({between(1, 3), channels, between(1, 12), between(1, 12)});
  const Conv strided(kernel, {.stride = between(1, 3), .padding = between(side / 2, side), .groups = channels});
  expect_agreement([&] { return strided(x, activation()); });
  expect_same_gradients({x, kernel.weight, kernel.bias}, [&] { return conv(x); });
}

TEST_P(FastPath, LayerNorm) {
  const int64_t width = between(4, 200);
  const LayerNorm norm = {at::randn({width}), at::randn({width}), 1e-6};
  const at::Tensor x = at::randn({between(1, 9), width}) + 3;
  expect_agreement([&] { return norm(x); });
  expect_same_gradients({x, norm.weight, norm.bias}, [&] { return norm(x); });
}

TEST_P(FastPath, GroupNorm) {
  const int64_t groups = between(1, 4);
  const int64_t width = groups * between(2, 20);
  const GroupNorm norm = {at::randn({width}), at::randn({width}), groups};
  const at::Tensor x = at::randn({between(1, 3), width, between(2, 9), between(1, 9)}) + 3;
  expect_agreement([&] { return norm(x, activation()); });
  expect_same_gradients({x, norm.weight, norm.bias}, [&] { return norm(x, activation()); });
}

TEST_P(FastPath, BatchNormInTraining) {
  const int64_t width = between(4, 70);
  const BatchNorm norm = {at::randn({width}), at::randn({width}), at::randn({width}), at::randn({width}).exp()};
  const at::Tensor x = at::randn({between(2, 4), width, between(3, 9), between(2, 9)}) + 1;
  const at::Tensor residual = at::randn(x.sizes());
  expect_same_gradients({x, residual, norm.weight, norm.bias},
                        [&] { return norm(x.to(operand_type()), activation(), residual.to(operand_type())); });
}

TEST_P(FastPath, ResponseNorm) {
  const int64_t width = between(4, 70);
  const ResponseNorm norm = {at::randn({1, 1, 1, width}), at::randn({1, 1, 1, width})};
  const at::Tensor x = at::randn({between(1, 3), between(1, 9), between(1, 9), width});
  expect_agreement([&] { return norm(x.to(operand_type()).clone()); });
}

TEST_P(FastPath, Attention) {
  const int64_t heads = between(1, 4);
  const int64_t tokens = between(1, 140);
  const int64_t queries = between(1, tokens);
  // Exact in bf16, and large enough on some seeds that most weights vanish.
  const at::Tensor qkv =
      (at::randn({between(1, 3), tokens, 3 * heads * between(1, 80)}) * between(1, 4)).to(at::kBFloat16).to(at::kFloat);
  const at::Tensor bias =
      GetParam() % 2 == 0 ? at::randn({between(0, 1) == 0 ? 1 : qkv.size(0), heads, queries, tokens}) : at::Tensor();
  const auto attend = [&] {
    const std::vector<at::Tensor> parts = qkv.to(operand_type()).chunk(3, -1);
    return attention(parts[0].narrow(1, 0, queries), parts[1], parts[2], {.heads = heads, .bias = bias});
  };
  expect_agreement(attend);
  expect_same_gradients(bias.defined() ? std::vector{qkv, bias} : std::vector{qkv}, attend);
}

TEST_P(FastPath, Pooling) {
  const at::Tensor x = at::randn({between(1, 3), between(8, 70), between(1, 12), between(1, 12)});
  expect_agreement([&] { return max_pool(x.to(operand_type()), 3, 1); });
  const at::Tensor larger = at::randn({2, x.size(1), between(3, 12), between(3, 12)});
  expect_agreement([&] { return max_pool(larger.to(operand_type()), 2 + GetParam() % 2, 0); });
  expect_agreement([&] { return mean_positions(as_positions(x.to(operand_type()))); });
  const int64_t side = 2 * between(1, 2) + 1;
  expect_same_gradients({x}, [&] { return pool_difference(x, side); });
}

INSTANTIATE_TEST_SUITE_P(Seeds, FastPath, testing::Range(0, 12));

TEST(Packing, FollowsWeightsThatChange) {
  const c10::NoGradGuard inference;
  const at::Tensor weight = at::randn({4, 8});
  const at::Tensor x = at::randn({2, 8});
  const Linear layer({{weight}});
  const at::Tensor before = layer(x);
  weight.mul_(2);
  EXPECT_LT(relative_error(layer(x), before * 2), 1e-6);
}

TEST(Packing, GradientsReachTheWeights) {
  const at::Tensor weight = at::randn({4, 8}).requires_grad_();
  const at::Tensor x = at::randn({2, 8});
  Linear({{weight}})(x).sum().backward();
  EXPECT_LT(relative_error(weight.grad(), x.sum(0).expand({4, 8})), 1e-6);
}

TEST(Kernels, NeverHideANan) {
  const c10::NoGradGuard inference;
  const at::Tensor x = at::randn({1, 24, 6, 6});
  x[0][5][2][2] = NAN;
  EXPECT_FALSE(all_finite(max_pool(x, 3, 1)));
  const at::Tensor tokens = as_positions(x).contiguous();
  EXPECT_FALSE(all_finite(attention(tokens, tokens, tokens, {2})));
  for (const Activation activation : activations) {
    const Linear layer({{at::randn({8, 24})}});
    EXPECT_FALSE(all_finite(layer(tokens, activation)));
    const PrecisionScope precision(has_fast_bf16() ? Precision::bf16 : Precision::fp32);
    EXPECT_FALSE(all_finite(layer(tokens, activation)));
    const Int8Scope int8(has_fast_int8() ? Parts().set() : Parts(), 1);
    EXPECT_FALSE(all_finite(layer(tokens, activation)));
  }
}

}  // namespace
}  // namespace unseen::ops
