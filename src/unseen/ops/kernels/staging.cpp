#include "unseen/ops/kernels/staging.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "unseen/ops/kernels/staging.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {
namespace {

/// Mixes each number with those at the same place in the other `Parts` - 1 parts of the row, which needs no shuffles.
template <int64_t Parts, class T>
HWY_INLINE void turn_parts(const T* row, int64_t count, float* to) {
  const Wide d;
  const int64_t length = count / Parts;
  const auto gain = hn::Set(d, 1 / std::sqrt(float{Parts}));
  for (int64_t i = 0; i < length; i += lanes) {
    hn::Vec<Wide> x[Parts];
#pragma GCC unroll 16
    for (int64_t part = 0; part < Parts; ++part) x[part] = load(d, row + part * length + i);
#pragma GCC unroll 4
    for (int64_t gap = 1; gap < Parts; gap *= 2) {
#pragma GCC unroll 16
      for (int64_t part = 0; part < Parts; ++part) {
        if ((part & gap) != 0) continue;
        const auto other = x[part + gap];
        x[part + gap] = hn::Sub(x[part], other);
        x[part] = hn::Add(x[part], other);
      }
    }
#pragma GCC unroll 16
    for (int64_t part = 0; part < Parts; ++part) store(d, hn::Mul(x[part], gain), to + part * length + i);
  }
}

constexpr int64_t shortest_part = 16;

template <class T>
void turn(const T* row, int64_t count, float* to) {
  if (count % (16 * shortest_part) == 0) return turn_parts<16>(row, count, to);
  if (count % (8 * shortest_part) == 0) return turn_parts<8>(row, count, to);
  if (count % (4 * shortest_part) == 0) return turn_parts<4>(row, count, to);
  turn_parts<2>(row, count, to);
}

/// Covers all the values and zero. Its step is not finite if a value is not, so that the product shows it.
template <class T>
HWY_INLINE Quantiser fit_quantiser(const T* x, int64_t count, bool is_signed) {
  const Wide d;
  auto lowest = hn::Zero(d);
  auto highest = lowest;
  auto sum = lowest;
  const auto add = [&](auto a, auto b) HWY_ATTR {
    lowest = hn::Min(lowest, hn::Min(a, b));
    highest = hn::Max(highest, hn::Max(a, b));
    sum = hn::Add(sum, hn::Add(a, b));
  };
  int64_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) add(load(d, x + i), load(d, x + i + lanes));
  for (; i < count; ++i) add(hn::Set(d, hn::GetLane(load(Single(), x + i))), hn::Zero(d));
  if (!hn::AllTrue(d, hn::IsFinite(sum))) return {NAN, 0};
  const float low = hn::GetLane(hn::MinOfLanes(d, lowest));
  const float high = hn::GetLane(hn::MaxOfLanes(d, highest));
  constexpr float finest = 1e-30F;
  if (is_signed) return {std::max({-low, high, finest}) / largest_weight, 0};
  const float step = std::max(high - low, finest) / 255;
  return {step, std::nearbyint(-low / step)};
}

template <class T, class Byte>
HWY_INLINE void quantise(const T* x, int64_t count, Quantiser quantiser, Byte* to) {
  for_lanes(count, [=, gain = 1 / quantiser.step](auto d, int64_t i) HWY_ATTR {
    const hn::Rebind<Byte, decltype(d)> bytes;
    const auto level = hn::NearestInt(hn::MulAdd(load(d, x + i), hn::Set(d, gain), hn::Set(d, quantiser.zero)));
    hn::StoreU(hn::DemoteTo(bytes, level), bytes, to + i);
  });
}

template <class From, class To>
HWY_INLINE void convert(const From* x, int64_t count, To* to) {
  if constexpr (std::is_same_v<From, To>) {
    std::copy_n(x, count, to);
  } else {
    for_lanes(count, [=](auto d, int64_t i) HWY_ATTR { store(d, load(d, x + i), to + i); });
  }
}

/// `size` is the job's `image_bytes`.
template <class T>
HWY_INLINE Quantiser stage_image(const Staging& job, const T* x, int64_t size, uint8_t* to) {
  const int64_t count = job.width * job.channels;
  const Quantiser quantiser =
      job.operand == Operand::int8 ? fit_quantiser(x, job.height * count, job.is_signed) : Quantiser{1, 0};
  const auto pad_to = [&](uint8_t* end) HWY_ATTR {
    if (end > to) std::memset(to, static_cast<int>(quantiser.zero), end - to);
    to = end;
  };
  const int64_t pixel = job.pixel_bytes();
  const int64_t pitch = (job.width + 2 * job.padding) * pixel;
  uint8_t* const start = to;
  for (int64_t line = 0; line < job.height; ++line, x += count, to += job.width * pixel) {
    pad_to(start + (line + job.padding) * pitch + job.padding * pixel);
    if (job.operand == Operand::fp32) convert(x, count, reinterpret_cast<float*>(to));
    if (job.operand == Operand::bf16) convert(x, count, reinterpret_cast<Bf16*>(to));
    if (job.operand != Operand::int8) continue;
    job.is_signed ? quantise(x, count, quantiser, reinterpret_cast<int8_t*>(to)) : quantise(x, count, quantiser, to);
  }
  pad_to(start + size);
  return quantiser;
}

void stage(const Staging& job, int64_t first, int64_t count, uint8_t* to, Quantiser* quantisers) {
  const int64_t numbers = job.height * job.width * job.channels;
  const int64_t size = job.image_bytes();
  const bool turns = job.operand == Operand::int8 && job.turns && job.channels % (2 * shortest_part) == 0;
  std::vector<float> turned(turns ? numbers : 0);
  job.from.visit([&](const auto* from) HWY_ATTR {
    for (int64_t image = 0; image < count; ++image, to += size) {
      const auto* x = from + (first + image) * numbers;
      if (turns) turn(x, numbers, turned.data());
      const Quantiser quantiser = turns ? stage_image(job, turned.data(), size, to) : stage_image(job, x, size, to);
      if (quantisers != nullptr) quantisers[image] = quantiser;
    }
  });
}

}  // namespace
}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(stage);

void stage(const Staging& job, int64_t first, int64_t count, uint8_t* to, Quantiser* quantisers) {
  HWY_DYNAMIC_DISPATCH(stage)(job, first, count, to, quantisers);
}

}  // namespace unseen::ops::kernels
#endif
