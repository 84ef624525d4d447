// Prints, as JSON, the multiply-adds a second of all cores on products that touch no memory, for each operand type.
#include <chrono>
#include <iostream>

#include "unseen/core/json.h"
#include "unseen/core/runtime.h"
#include "unseen/ops/kernels/product.h"
#include "unseen/ops/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak_rate.cpp"
#include <hwy/foreach_target.h>

#include "unseen/ops/kernels/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace unseen::ops::kernels::HWY_NAMESPACE {

/// Returns the multiply-adds that it did.
int64_t spin(Operand operand) {
  constexpr int64_t rounds = 30'000'000;
  volatile float opaque = 0;
  with_operand(operand, [&](auto type) HWY_ATTR {
    Tile<type(), tile_rows, tile_vectors> tile;
    tile.each([&](Vec& sum, int64_t, int64_t) HWY_ATTR { sum = hn::Set(Wide(), opaque); });
    const Vec factor = hn::Set(Wide(), opaque + 1.2345F);
    for (int64_t round = 0; round < rounds; ++round)
      tile.each([=](Vec& sum, int64_t, int64_t) HWY_ATTR { sum = add_products<type()>(factor, factor, sum); });
    tile.each([&](Vec& sum, int64_t, int64_t) HWY_ATTR { opaque = hn::GetLane(sum); });
  });
  return rounds * tile_rows * tile_vectors * lanes * numbers_per_word(operand);
}

}  // namespace unseen::ops::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace unseen::ops::kernels {

HWY_EXPORT(spin);

double peak_rate(Operand operand) {
  const Runtime runtime = {available_cpus()};
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    std::atomic<int64_t> done = 0;
    const auto start = std::chrono::steady_clock::now();
    runtime.for_each(runtime.threads, [&](int64_t) { done += HWY_DYNAMIC_DISPATCH(spin)(operand); });
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(done) / elapsed.count());
  }
  return best;
}

}  // namespace unseen::ops::kernels

int main() try {
  using namespace unseen::ops::kernels;
  unseen::Json rates;
  for (const auto& [name, operand] :
       {std::pair{"fp32", Operand::fp32}, {"bf16", Operand::bf16}, {"int8", Operand::int8}}) {
    if (can_multiply(operand)) rates[name] = peak_rate(operand);
  }
  std::cout << rates << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
#endif
