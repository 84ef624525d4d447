#include "unseen/ops/matmul.h"

#include <ATen/Parallel.h>
#include <ATen/ops/linear.h>

#include "unseen/core/device.h"
#include "unseen/core/runtime.h"

namespace unseen::ops {

RowBank::RowBank(const at::Tensor& rows, const at::Tensor& offsets) : count_(rows.size(0)) {
  constexpr int64_t fewest_worth_uploading = 2 << 20;
  if (!statistics_device.is_cpu() && rows.numel() >= fewest_worth_uploading) {
    try {
      on_device_ = {rows.to(statistics_device), offsets.defined() ? offsets.to(statistics_device) : offsets};
      return;
    } catch (const c10::OutOfMemoryError&) {  // Every thread may be holding one.
      on_device_ = {};
    }
  }
  packed_ = Product({rows, offsets}, Operand::fp32);
}

at::Tensor RowBank::dot(const at::Tensor& x) const {
  if (on_device_.weight.defined())
    return download(at::linear(upload(x, on_device_.weight.device()), on_device_.weight, on_device_.bias));
  constexpr int64_t least_work = 20'000'000;  // Multiply-adds that pay for starting a thread.
  constexpr int64_t least_rows = 24;          // Fewer would wait for the bank to come from memory.
  const int64_t rows = x.size(0);
  const int64_t most = std::min(rows / least_rows, x.numel() * count_ / least_work);
  if (most < 2 || at::get_num_threads() > 1) return packed_(x, {});
  const at::Tensor from = x.contiguous();
  at::Tensor products = at::empty({rows, count_}, at::kFloat);
  const float* in = from.data_ptr<float>();
  auto* out = products.data_ptr<float>();
  with_idle_threads(most, [&](int64_t part, int64_t parts) {
    const int64_t first = rows * part / parts;
    packed_.multiply_rows(in + first * packed_.inputs(), rows * (part + 1) / parts - first, out + first * count_);
  });
  return products;
}

}  // namespace unseen::ops
