#include "unseen/ops/kernels/nearest.h"

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/nearest.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

void keep_nearest(std::span<const float> distances, float offset, int32_t centre, const Nearest& nearest) {
  for_lanes(std::ssize(distances), [=](auto d, int64_t i) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> whole;
    const auto cost = hn::Add(load(d, distances.data() + i), hn::Set(d, offset));
    const auto best = load(d, nearest.costs + i);
    const auto wins = hn::RebindMask(whole, hn::Lt(cost, best));
    hn::StoreU(hn::IfThenElse(wins, hn::Set(whole, centre), hn::LoadU(whole, nearest.centres + i)), whole,
               nearest.centres + i);
    store(d, hn::Min(hn::Max(cost, best), load(d, nearest.runners_up + i)), nearest.runners_up + i);
    store(d, hn::Min(cost, best), nearest.costs + i);
  });
}

float lower_costs(std::span<const float> distances, float offset, const float* costs, float* lowered) {
  return sum_lanes(std::ssize(distances), [=](auto d, int64_t i) HWY_ATTR {
    const auto cost = at_least(d, hn::Add(load(d, distances.data() + i), hn::Set(d, offset)), 0);
    const auto lower = hn::Min(cost, load(d, costs + i));
    store(d, lower, lowered + i);
    return lower;
  });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(keep_nearest);
HWY_EXPORT(lower_costs);

void keep_nearest(std::span<const float> distances, float offset, int32_t centre, const Nearest& nearest) {
  HWY_DYNAMIC_DISPATCH(keep_nearest)(distances, offset, centre, nearest);
}

float lower_costs(std::span<const float> distances, float offset, const float* costs, float* lowered) {
  return HWY_DYNAMIC_DISPATCH(lower_costs)(distances, offset, costs, lowered);
}

}  // namespace unseen::ops::kernels
#endif
