#include "unseen/ops/kernels/points.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/points.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

using Whole = hn::RebindToSigned<Wide>;

/// Sorts a few values, from the largest down, by counting those that come before each. Both arrays have a vector of
/// room to spare.
void find_order(const float* values, int32_t count, int32_t* order) {
  std::fill_n(order, count, 0);  // A NaN leaves gaps.
  for (int32_t first = 0; first < count; first += lanes) {
    const auto own = load(Wide(), values + first);
    const auto places = hn::Iota(Whole(), first);
    auto ranks = hn::Zero(Whole());
    const auto add = [&](auto mask)
                         HWY_ATTR { ranks = hn::Sub(ranks, hn::VecFromMask(Whole(), hn::RebindMask(Whole(), mask))); };
    const int32_t end = std::min<int32_t>(first + lanes, count);
    for (int32_t i = 0; i < first; ++i) add(hn::Ge(hn::Set(Wide(), values[i]), own));
    for (int32_t i = first; i < end; ++i) {
      const auto other = hn::Set(Wide(), values[i]);
      add(hn::Or(hn::Gt(other, own),
                 hn::And(hn::Eq(other, own), hn::RebindMask(Wide(), hn::Lt(hn::Set(Whole(), i), places)))));
    }
    for (int32_t i = end; i < count; ++i) add(hn::Gt(hn::Set(Wide(), values[i]), own));
    HWY_ALIGN int32_t found[lanes];
    hn::Store(ranks, Whole(), found);
    for (int32_t i = first; i < end; ++i) order[found[i - first]] = i;
  }
}

/// The scores are dealt into groups. At least `count` of them reach the `count`-th best of the groups' largest, and
/// few more do, so that only those need sorting.
void find_largest(std::span<const float> scores, int64_t width, int64_t count, int64_t* places) {
  const int64_t groups = std::min(rounded_up(2 * count, lanes), width);
  std::vector<float> held_values(width + lanes);
  std::vector<int32_t> held_places(2 * (width + lanes));
  float* values = held_values.data();
  int32_t* order = held_places.data();
  int32_t* candidates = order + width + lanes;
  for (const float* row = scores.data(); row < scores.data() + scores.size(); row += width) {
    for_lanes(groups, [=](auto d, int64_t group) HWY_ATTR {
      auto largest = load(d, row + group);
      for (int64_t i = group + groups; i + static_cast<int64_t>(hn::Lanes(d)) <= width; i += groups)
        largest = hn::Max(largest, load(d, row + i));
      store(d, largest, values + group);
    });
    find_order(values, static_cast<int32_t>(groups), order);
    const float least = values[order[count - 1]];
    int32_t found = 0;
    for (int64_t first = 0; first < width; first += 64) {
      uint64_t reached = 0;
      for_lanes(std::min<int64_t>(64, width - first), [&](auto d, int64_t i) HWY_ATTR {
        uint64_t bits = 0;
        hn::StoreMaskBits(d, hn::Ge(load(d, row + first + i), hn::Set(d, least)), reinterpret_cast<uint8_t*>(&bits));
        reached |= bits << i;
      });
      for (; reached != 0; reached &= reached - 1)
        candidates[found++] = static_cast<int32_t>(first + std::countr_zero(reached));
    }
    for (int32_t i = 0; i < found; ++i) values[i] = row[candidates[i]];
    find_order(values, found, order);
    for (int64_t i = 0; i < count; ++i) *places++ = i < found ? candidates[order[i]] : 0;
  }
}

void gather_largest(const float* values, int64_t width, std::span<const int64_t> chosen, float* largest,
                    int32_t* winners) {
  std::copy_n(values + chosen.front() * width, width, largest);
  if (winners != nullptr) std::fill_n(winners, width, static_cast<int32_t>(chosen.front()));
  for (const int64_t row : chosen.subspan(1)) {
    const float* own = values + row * width;
    if (winners == nullptr) {
      for_lanes(width, [=](auto d, int64_t i)
                           HWY_ATTR { store(d, hn::Max(load(d, own + i), load(d, largest + i)), largest + i); });
      continue;
    }
    for_lanes(width, [=](auto d, int64_t i) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> whole;
      const auto value = load(d, own + i);
      const auto best = load(d, largest + i);
      hn::StoreU(hn::IfThenElse(hn::RebindMask(whole, hn::Gt(value, best)), hn::Set(whole, static_cast<int32_t>(row)),
                                hn::LoadU(whole, winners + i)),
                 whole, winners + i);
      store(d, hn::Max(value, best), largest + i);
    });
  }
}

void softmax_columns(std::span<float> scores, int64_t width) {
  std::vector<float> held(2 * width);
  float* sums = held.data();
  float* tops = sums + width;
  std::copy_n(scores.begin(), width, tops);
  const auto for_all = [&](auto step) HWY_ATTR {
    for (float* row = scores.data(); row < scores.data() + scores.size(); row += width)
      for_lanes(width, [=](auto d, int64_t i) HWY_ATTR { step(d, row + i, i); });
  };
  for_all([=](auto d, const float* at, int64_t i)
              HWY_ATTR { store(d, hn::Max(load(d, at), load(d, tops + i)), tops + i); });
  for_all([=](auto d, float* at, int64_t i) HWY_ATTR {
    const auto odds =
        exp2_negative(d, hn::Mul(hn::Sub(load(d, at), load(d, tops + i)), hn::Set(d, std::numbers::log2e_v<float>)));
    store(d, odds, at);
    store(d, hn::Add(odds, load(d, sums + i)), sums + i);
  });
  for (float& sum : std::span(sums, width)) sum = 1 / sum;
  for_all([=](auto d, float* at, int64_t i) HWY_ATTR { store(d, hn::Mul(load(d, at), load(d, sums + i)), at); });
}

void spread_pulls(const Winners& winners, std::span<const float> pulls, const float* values, const float* weights,
                  float* to_values, float* to_weights) {
  for (int64_t output = 0; const float pull : pulls) {
    const int64_t row = winners.rows[output] * winners.width;
    const int64_t own = output++ * winners.width;
    if (pull == 0) continue;
    for_lanes(winners.width, [=](auto d, int64_t i) HWY_ATTR {
      store(d, hn::MulAdd(load(d, weights + own + i), hn::Set(d, pull), load(d, to_values + row + i)),
            to_values + row + i);
      store(d, hn::MulAdd(load(d, values + row + i), hn::Set(d, pull), load(d, to_weights + own + i)),
            to_weights + own + i);
    });
  }
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(find_largest);
HWY_EXPORT(gather_largest);
HWY_EXPORT(softmax_columns);
HWY_EXPORT(spread_pulls);

void softmax_columns(std::span<float> scores, int64_t width) { HWY_DYNAMIC_DISPATCH(softmax_columns)(scores, width); }

void spread_pulls(const Winners& winners, std::span<const float> pulls, const float* values, const float* weights,
                  float* to_values, float* to_weights) {
  HWY_DYNAMIC_DISPATCH(spread_pulls)(winners, pulls, values, weights, to_values, to_weights);
}

void find_largest(std::span<const float> scores, int64_t width, int64_t count, int64_t* places) {
  HWY_DYNAMIC_DISPATCH(find_largest)(scores, width, count, places);
}

void gather_largest(const float* values, int64_t width, std::span<const int64_t> chosen, float* largest,
                    int32_t* winners) {
  HWY_DYNAMIC_DISPATCH(gather_largest)(values, width, chosen, largest, winners);
}

}  // namespace unseen::ops::kernels
#endif
