// Activations on vectors. Included once per instruction set, hence the toggling guard.
#if defined(UNSEEN_OPS_KERNELS_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef UNSEEN_OPS_KERNELS_ACTIVATIONS_INL_H
#undef UNSEEN_OPS_KERNELS_ACTIVATIONS_INL_H
#else
#define UNSEEN_OPS_KERNELS_ACTIVATIONS_INL_H
#endif

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {

/// Keeps a NaN.
template <class D>
HWY_INLINE hn::Vec<D> rectified(D d, hn::Vec<D> x) {
  return at_least(d, x, 0);
}

template <class D>
HWY_INLINE hn::Vec<D> normal_density(D d, hn::Vec<D> x) {
  return hn::Mul(exp2_negative(d, hn::Mul(hn::Mul(x, x), hn::Set(d, -std::numbers::log2e_v<float> / 2))),
                 hn::Set(d, std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>));
}

/// The normal distribution function by formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
template <class D>
HWY_INLINE hn::Vec<D> normal_below(D d, hn::Vec<D> x, hn::Vec<D> density) {
  const auto one = hn::Set(d, 1.0F);
  const auto t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.2316419F), one));
  const auto series = polynomial(d, t, 1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F);
  const auto tail = hn::Mul(hn::Mul(series, t), density);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail));
}

/// GELU to within 1.3e-4, for a result that is about to be rounded to bf16. The minimax polynomial reaches 0 and 1 at
/// the ends of its range.
template <class D>
HWY_INLINE hn::Vec<D> rough_gelu(D d, hn::Vec<D> x) {
  x = at_least(d, x, -4);
  const auto inside = hn::Min(x, hn::Set(d, 4.0F));
  const auto series = polynomial(d, hn::Mul(inside, inside), -6.31850394e-10F, 6.11276482e-8F, -2.53775914e-6F,
                                 5.9835337e-5F, -8.96347642e-4F, 9.07678018e-3F, -6.51056054e-2F, 0.398197872F);
  return hn::Mul(x, hn::MulAdd(series, inside, hn::Set(d, 0.5F)));
}

/// x sigmoid(linear x + cubic x^3)
template <class D>
HWY_INLINE hn::Vec<D> self_gated(D d, hn::Vec<D> x, float linear, float cubic) {
  const auto one = hn::Set(d, 1.0F);
  const auto size = hn::Mul(hn::Abs(x), polynomial(d, hn::Mul(x, x), cubic, linear));
  const auto odds = exp2_negative(d, hn::Mul(size, hn::Set(d, -std::numbers::log2e_v<float>)));
  return hn::Div(hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), odds, one)), hn::Add(one, odds));
}

}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
