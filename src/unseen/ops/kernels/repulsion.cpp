#include "unseen/ops/kernels/repulsion.h"

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/repulsion.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

template <class D>
HWY_INLINE Repulsion sum_over(D d, float x, float y, const float* xs, const float* ys, int64_t count) {
  const auto one = hn::Set(d, 1);
  auto along = hn::Zero(d);
  auto across = along;
  auto total = along;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto dx = hn::Sub(hn::Set(d, x), load(d, xs + i));
    const auto dy = hn::Sub(hn::Set(d, y), load(d, ys + i));
    const auto q = hn::Div(one, hn::MulAdd(dx, dx, hn::MulAdd(dy, dy, one)));
    const auto squared = hn::Mul(q, q);
    along = hn::MulAdd(squared, dx, along);
    across = hn::MulAdd(squared, dy, across);
    total = hn::Add(total, q);
  }
  return {hn::GetLane(hn::SumOfLanes(d, along)), hn::GetLane(hn::SumOfLanes(d, across)),
          hn::GetLane(hn::SumOfLanes(d, total))};
}

Repulsion repulsion(float x, float y, std::span<const float> xs, std::span<const float> ys) {
  const int64_t whole = std::ssize(xs) / lanes * lanes;
  const Repulsion most = sum_over(Wide(), x, y, xs.data(), ys.data(), whole);
  const Repulsion rest = sum_over(Single(), x, y, xs.data() + whole, ys.data() + whole, std::ssize(xs) - whole);
  return {most.x + rest.x, most.y + rest.y, most.total + rest.total};
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(repulsion);

Repulsion repulsion(float x, float y, std::span<const float> xs, std::span<const float> ys) {
  return HWY_DYNAMIC_DISPATCH(repulsion)(x, y, xs, ys);
}

}  // namespace unseen::ops::kernels
#endif
