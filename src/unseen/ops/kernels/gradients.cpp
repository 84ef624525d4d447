#include "unseen/ops/kernels/gradients.h"

#include <algorithm>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/gradients.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

template <class D, class T>
HWY_INLINE void gelu_lanes(D d, T* value, T* slope) {
  const auto x = load(d, value);
  const auto density = normal_density(d, x);
  const auto below = normal_below(d, x, density);
  store(d, hn::Mul(x, below), value);
  store(d, hn::MulAdd(x, density, below), slope);
}

/// With s = sigmoid(k x), the value is x s and the slope s + k x s (1 - s).
template <class D, class T>
HWY_INLINE void quick_gelu_lanes(D d, T* value, T* slope) {
  const auto x = load(d, value);
  const auto one = hn::Set(d, 1.0F);
  const auto steep = hn::Mul(x, hn::Set(d, 1.702F));
  const auto odds = exp2_negative(d, hn::Mul(hn::Abs(steep), hn::Set(d, -std::numbers::log2e_v<float>)));
  const auto larger = hn::Div(one, hn::Add(one, odds));
  const auto smaller = hn::Mul(odds, larger);
  const auto gate = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), smaller, larger);
  store(d, hn::Mul(x, gate), value);
  store(d, hn::MulAdd(steep, hn::Mul(smaller, larger), gate), slope);
}

void gelu_and_slope(Buffer x, int64_t count, bool is_quick, Buffer slopes) {
  x.visit([=]<class T>(T* values) HWY_ATTR {
    T* to = static_cast<T*>(slopes.data);
    for_lanes(count, [=](auto d, int64_t i) HWY_ATTR {
      is_quick ? quick_gelu_lanes(d, values + i, to + i) : gelu_lanes(d, values + i, to + i);
    });
  });
}

template <class From, class To>
void scale_and_sum_typed(const From* x, const To* slopes, float factor, int64_t rows, int64_t width, To* out,
                         float* sums) {
  for (int64_t row = 0; row < rows * width; row += width) {
    for_lanes(width, [=](auto d, int64_t i) HWY_ATTR {
      auto value = hn::Mul(load(d, x + row + i), hn::Set(d, factor));
      if (slopes != nullptr) value = hn::Mul(value, load(d, slopes + row + i));
      if (out != nullptr) store(d, value, out + row + i);
      store(d, hn::Add(load(d, sums + i), value), sums + i);
    });
  }
}

void scale_and_sum(Buffer x, Buffer slopes, float factor, int64_t rows, int64_t width, Buffer out, float* sums) {
  x.visit([=](const auto* from) HWY_ATTR {
    out.visit([=]<class T>(T* to) HWY_ATTR {
      scale_and_sum_typed(from, static_cast<const T*>(slopes.data), factor, rows, width, to, sums);
    });
  });
}

template <class T>
HWY_INLINE void layer_norm_backward_row(const float* x, const T* gradient, int64_t width, const float* weight,
                                        float epsilon, float* x_gradient, float* sums) {
  Moments moments{};
  moments.find_mean(x, width);
  moments.find_scale(x, width, epsilon);
  const auto normed = [=](auto d, int64_t i) HWY_ATTR { return moments.normalised(d, load(d, x + i)); };
  const auto pull = [=](auto d, int64_t i) HWY_ATTR { return hn::Mul(load(d, gradient + i), load(d, weight + i)); };
  const auto count = static_cast<float>(width);
  const float shift = sum_lanes(width, pull) / count;
  const float stretch =
      sum_lanes(width, [=](auto d, int64_t i) HWY_ATTR { return hn::Mul(pull(d, i), normed(d, i)); }) / count;
  for_lanes(width, [=](auto d, int64_t i) HWY_ATTR {
    const auto free = hn::NegMulAdd(normed(d, i), hn::Set(d, stretch), hn::Sub(pull(d, i), hn::Set(d, shift)));
    store(d, hn::Mul(free, hn::Set(d, moments.scale)), x_gradient + i);
    store(d, hn::MulAdd(load(d, gradient + i), normed(d, i), load(d, sums + i)), sums + i);
    store(d, hn::Add(load(d, gradient + i), load(d, sums + width + i)), sums + width + i);
  });
}

void layer_norm_backward(const float* x, Buffer gradient, int64_t rows, int64_t width, const float* weight,
                         float epsilon, float* x_gradient, float* sums) {
  gradient.visit([=](const auto* from) HWY_ATTR {
    for (int64_t row = 0; row < rows * width; row += width) {
      layer_norm_backward_row(x + row, from + row, width, weight, epsilon, x_gradient + row, sums);
    }
  });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(gelu_and_slope);
HWY_EXPORT(scale_and_sum);
HWY_EXPORT(layer_norm_backward);

void gelu_and_slope(Buffer x, int64_t count, bool is_quick, Buffer slopes) {
  HWY_DYNAMIC_DISPATCH(gelu_and_slope)(x, count, is_quick, slopes);
}

void scale_and_sum(Buffer x, Buffer slopes, float factor, int64_t rows, int64_t width, Buffer out, float* sums) {
  HWY_DYNAMIC_DISPATCH(scale_and_sum)(x, slopes, factor, rows, width, out, sums);
}

void layer_norm_backward(const float* x, Buffer gradient, int64_t rows, int64_t width, const float* weight,
                         float epsilon, float* x_gradient, float* sums) {
  HWY_DYNAMIC_DISPATCH(layer_norm_backward)(x, gradient, rows, width, weight, epsilon, x_gradient, sums);
}

}  // namespace unseen::ops::kernels
#endif
